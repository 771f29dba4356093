"""Opens an image file as far as its header, and leaves a host's Pillow as it was."""

import functools
import warnings
from typing import IO

import pillow_heif
from PIL import Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from flowers.system import process

MOST_PIXELS = 300_000_000

_JPEG_START, _PNG_START = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
# Only picture formats: Pillow would hand an EPS file, whatever its name, to Ghostscript.
_OTHER_FORMATS = ("WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000")


def open_image(file: IO[bytes]) -> Image.Image:
    """Like `Image.open`, but a JPEG, PNG or HEIF file may have up to `MOST_PIXELS`.

    Pillow's limit would refuse a 200-megapixel phone photo, and is shared by the whole process.
    """
    if process.is_owned():
        _raise_pillows_limit()
    try:
        image = _open_any_size(file)
    except SyntaxError as error:  # How Pillow's readers say that a file isn't theirs.
        raise UnidentifiedImageError(str(error)) from error
    if image.width * image.height > MOST_PIXELS:
        raise Image.DecompressionBombError
    return image


@functools.cache
def _raise_pillows_limit() -> None:
    """Let every format have `MOST_PIXELS`, without warnings."""
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS // 2  # Pillow refuses at twice this number.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", module=r"PIL\.(TiffImagePlugin|JpegImagePlugin)")


def _open_any_size(file: IO[bytes]) -> Image.Image:
    start = file.read(16)
    file.seek(0)
    if start.startswith(_JPEG_START):
        return JpegImagePlugin.jpeg_factory(file)
    if start.startswith(_PNG_START):
        return PngImagePlugin.PngImageFile(file)
    try:
        return Image.open(file, formats=_OTHER_FORMATS)
    except UnidentifiedImageError:
        if not pillow_heif.is_supported(start):
            raise
    file.seek(0)
    return pillow_heif.HeifImageFile(file)
