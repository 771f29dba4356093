"""All that is kept of an image, so that nothing later needs to decode it."""

import hashlib

import numpy as np
from PIL import Image

from flowers.errors import UnreadableImage

THUMBNAIL_SIDE = 32
_MOST_LEFT_OUT = 0.04
_LARGEST_FLOAT16 = float(np.finfo(np.float16).max)

FeatureRow = np.ndarray | UnreadableImage
"""One record of `row_type`, or the reason why the image has none."""


def row_type(width: int) -> np.dtype:
    return np.dtype(
        [
            ("pixel_hash", "V16"),
            ("thumbnail", "u1", (THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)),
            ("features", "<f2", width),
        ]
    )


def new_row(pixels: np.ndarray, width: int) -> np.ndarray:
    """A record with all but the features, from uint8 (height, width, 3)."""
    row = np.zeros((), row_type(width))
    row["pixel_hash"] = hashlib.sha256(pixels.data).digest()[:16]
    row["thumbnail"] = _thumbnail(Image.fromarray(pixels))
    return row


def _thumbnail(image: Image.Image) -> Image.Image:
    factor, spare = divmod(image.height, THUMBNAIL_SIDE)
    if image.width != image.height or spare > _MOST_LEFT_OUT * image.height:
        return image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX)
    # Reducing by a whole factor is fastest, so a few pixels at the edges are left out.
    start = spare // 2
    end = start + factor * THUMBNAIL_SIDE
    return image.reduce(factor, (start, start, end, end))


def set_features(row: np.ndarray, features: np.ndarray) -> None:
    row["features"] = features.clip(-_LARGEST_FLOAT16, _LARGEST_FLOAT16)
