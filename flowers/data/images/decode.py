"""The one decoder, for training and prediction: any image, as a viewer shows it."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from flowers.data.images.headers import MOST_PIXELS, open_image
from flowers.data.images.views import WHOLE, View
from flowers.data.samples import Content
from flowers.errors import UnreadableImage

VERSION = 1
"""Raised when the same file would give other pixels, which retires cached features."""
MOST_BYTES = 2 << 30

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".avif", ".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
)
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


class Header(NamedTuple):
    format: str
    """As Pillow names it, or "pixels" for an array."""
    height: int
    width: int


def decode(content: Content, size: int | tuple[int, int], view: View = WHOLE) -> np.ndarray:
    """The picture as uint8 (height, width, 3), stretched to `size`: a side, or both."""
    height, width = (size, size) if isinstance(size, int) else size
    with _opened(content) as image:
        # A large JPEG decodes faster at reduced size. Staying at twice the target keeps the
        # result within rounding of a full decode, whichever way EXIF turns it.
        side = math.ceil(2 * max(height / view.height, width / view.width))
        image.draft(None, (side, side))
        resized = view.apply(as_shown(image), (width, height))
        return np.asarray(resized if resized.mode == "RGB" else resized.convert("RGB"))


def deep_values(content: Content) -> np.ndarray | None:
    """The values of a greyscale file of over 8 bits, upright, as (height, width, 1). Else None."""
    if not isinstance(content, bytes):
        return None
    with _opened(content) as image:
        if not is_deep(image):
            return None
        _turn_upright(image)
        return np.nan_to_num(np.asarray(image))[..., None]


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def describe(content: Content) -> Header:
    """Read the header, and nothing more."""
    with _opened(content) as image:
        return _header(image)


def check(content: Content) -> Header:
    """`describe`, raising if it is unreadable. A JPEG or PNG passes on its header and ending."""
    with _opened(content) as image:
        header = _header(image)
        ending = _ENDINGS.get(image.format or "")
        if isinstance(content, bytes) and not (ending and content.endswith(ending)):
            image.draft(None, (1, 1))
            image.load()
        return header


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_image(source: Path | bytes) -> bool:
    """Whether this starts like an image, whatever it is called."""
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            open_image(file)
    except Image.DecompressionBombError:
        return True
    except Exception:
        return False
    return True


def read_file(path: Path) -> bytes:
    if path.stat().st_size > MOST_BYTES:
        raise UnreadableImage(f"larger than the limit of {MOST_BYTES >> 30} GiB")
    return path.read_bytes()


def from_pixels(pixels: np.ndarray) -> Image.Image:
    """From uint8 (height, width, channels)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _header(image: Image.Image) -> Header:
    return Header(image.format or "pixels", image.height, image.width)


@contextmanager
def _opened(content: Content) -> Iterator[Image.Image]:
    try:
        if isinstance(content, bytes):
            yield open_image(io.BytesIO(content))
        else:
            yield from_pixels(content)
    except UnidentifiedImageError as error:
        reason = "not an image in a known format" if len(content) else "empty file"
        raise UnreadableImage(reason) from error
    except Image.DecompressionBombError as error:
        own_limit = f"over the limit of {MOST_PIXELS // 10**6} megapixels"
        raise UnreadableImage(f"too large: {str(error) or own_limit}") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on damaged input.
        raise UnreadableImage(f"damaged image: {error}") from error


def as_shown(image: Image.Image) -> Image.Image:
    """Upright, 8-bit, in mode RGB or L, with transparency over white."""
    _turn_upright(image)
    if is_deep(image):
        return _to_eight_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "L") else image.convert("RGB")


def _turn_upright(image: Image.Image) -> None:
    image.load()
    # Damaged EXIF data is common, and viewers show the picture all the same.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's `convert` would clip deep greyscale to white."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    white = 65535
    if image.mode == "F":
        brightest = values.max()
        if brightest <= 1.1:
            white = 1
        elif brightest <= 255 * 1.1:
            white = 255
    return Image.fromarray(np.clip(values * (255 / white) + 0.5, 0, 255).astype(np.uint8))
