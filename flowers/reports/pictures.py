"""The pictures that the report and TensorBoard share."""

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from flowers.data.images.decode import decode
from flowers.data.samples import Sample
from flowers.errors import UnreadableImage
from flowers.system import console

THUMBNAIL_SIDE = 128
MOST_LABELLED_CLASSES = 20
_RIGHT, _WRONG = np.array([37, 122, 84]), np.array([196, 62, 44])
_MARGIN, _CAPTION_HEIGHT, _CAPTION_LETTERS = 130, 30, 20


def encoded(image: Image.Image, kind: str = "PNG") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=80, compress_level=3)
    return buffer.getvalue()


def thumbnail(sample: Sample) -> Image.Image:
    """The image, stretched as the model sees it. Grey if its file has gone since it was read."""
    try:
        return Image.fromarray(decode(sample.content(), THUMBNAIL_SIDE))
    except UnreadableImage:
        return Image.new("RGB", (THUMBNAIL_SIDE, THUMBNAIL_SIDE), "grey")


def cell_colours(confusion: np.ndarray) -> np.ndarray:
    """Green on the diagonal and red off it, as strong as the cell's share of its row."""
    share = np.sqrt(confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1))[..., None]
    full = np.where(np.eye(len(confusion), dtype=bool)[..., None], _RIGHT, _WRONG)
    return (255 + (full - 255) * share).astype(np.uint8)


def heat_map(confusion: np.ndarray, side: int = 800) -> Image.Image:
    size = max(1, side // len(confusion)) * len(confusion)
    return Image.fromarray(cell_colours(confusion)).resize((size, size), Image.Resampling.NEAREST)


def confusion_picture(confusion: np.ndarray, classes: Sequence[str]) -> Image.Image:
    if len(classes) > MOST_LABELLED_CLASSES:
        return heat_map(confusion)
    cells = heat_map(confusion, max(300, 36 * len(classes)))
    step = cells.width / len(classes)
    picture = Image.new("RGB", (cells.width + _MARGIN, cells.height + _CAPTION_HEIGHT), "white")
    picture.paste(cells, (_MARGIN, _CAPTION_HEIGHT))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(12)
    draw.text((4, 8), "true \\ predicted", "grey", font)
    for row, name in enumerate(classes):
        middle = (row + 0.5) * step
        draw.text((4, _CAPTION_HEIGHT + middle), _short(f"{row} {name}"), "black", font, "lm")
        draw.text((_MARGIN + middle, _CAPTION_HEIGHT / 2), str(row), "black", font, "mm")
        for column in np.flatnonzero(confusion[row]):
            centre = _MARGIN + (column + 0.5) * step, _CAPTION_HEIGHT + middle
            draw.text(centre, str(confusion[row, column]), "black", font, "mm")
    return picture


def captioned(image: Image.Image, *lines: str) -> Image.Image:
    picture = Image.new("RGB", (image.width, image.height + _CAPTION_HEIGHT), "white")
    picture.paste(image)
    text = "\n".join(map(_short, lines))
    ImageDraw.Draw(picture).text((2, image.height), text, "black", ImageFont.load_default(11))
    return picture


def sheet(tiles: np.ndarray, columns: int | None = None) -> Image.Image:
    """Uint8 (tiles, height, width, 3) in rows. By default it is square, as the Projector wants."""
    if columns is None:
        rows = columns = math.ceil(math.sqrt(len(tiles)))
    else:
        rows = math.ceil(len(tiles) / columns)
    height, width = tiles.shape[1:3]
    grid = np.full((rows * columns, height, width, 3), 255, np.uint8)
    grid[: len(tiles)] = tiles
    grid = grid.reshape(rows, columns, height, width, 3).swapaxes(1, 2)
    return Image.fromarray(grid.reshape(rows * height, columns * width, 3))


def _short(text: str) -> str:
    text = console.one_line(text)
    return text if len(text) <= _CAPTION_LETTERS else text[: _CAPTION_LETTERS - 3] + "..."
