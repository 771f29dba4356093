"""All that is kept of an image, so that nothing later needs to decode it."""

import hashlib

import numpy as np
from PIL import Image

from flowers.errors import UnreadableImage

THUMBNAIL_SIDE = 32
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
    """A record with all but the features, from uint8 (side, side, 3)."""
    row = np.zeros((), row_type(width))
    row["pixel_hash"] = hashlib.sha256(pixels.data).digest()[:16]
    # Reducing by a whole factor is fastest, so a few pixels at the edges are left out.
    factor, spare = divmod(len(pixels), THUMBNAIL_SIDE)
    start = spare // 2
    end = start + factor * THUMBNAIL_SIDE
    row["thumbnail"] = Image.fromarray(pixels).reduce(factor, (start, start, end, end))
    return row


def set_features(row: np.ndarray, features: np.ndarray) -> None:
    row["features"] = features.clip(-_LARGEST_FLOAT16, _LARGEST_FLOAT16)
