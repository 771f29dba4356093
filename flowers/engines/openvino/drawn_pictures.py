"""The drawn pictures on which int8 ranges are measured."""

import random
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw


def pictures(height: int, width: int) -> Iterator[np.ndarray]:
    """Line art, and overlapping shapes at every scale, which have the statistics of photos.

    Each is uint8 (height, width, 3).
    """
    rng, size = random.Random(0), max(height, width)
    canvases = [
        _shapes(rng, 2 * size, number, palette)
        for number in (10, 40, 150, 600, 2000, 8000)
        for palette in ("any", "saturated", "grey")
    ]
    canvases += [_lines(rng, 2 * size, number) for number in (8, 50)]
    return (np.asarray(canvas.reduce(2).crop((0, 0, width, height))) for canvas in canvases)


def _colour(rng: random.Random, palette: str) -> tuple[int, ...]:
    if palette == "grey":
        return (int(rng.random() * 256),) * 3
    if palette == "saturated":
        return tuple(255 * round(rng.random()) for _ in range(3))
    return tuple(int(rng.random() * 256) for _ in range(3))


def _shapes(rng: random.Random, size: int, number: int, palette: str) -> Image.Image:
    canvas = Image.new("RGB", (size, size), _colour(rng, palette))
    draw = ImageDraw.Draw(canvas)
    for index in range(number):
        x, y = rng.uniform(0, size), rng.uniform(0, size)
        radius = min(size / 2, 4 / rng.uniform(1e-4, 1) ** 0.7)
        dx, dy = radius * rng.uniform(0.5, 2), radius * rng.uniform(0.5, 2)
        if index % 3 == 2:
            corners = [(rng.gauss(x, 2 * dx), rng.gauss(y, 2 * dy)) for _ in range(3)]
            draw.polygon(corners, _colour(rng, palette))
        else:
            shape = draw.rectangle if index % 3 else draw.ellipse
            shape((x - dx, y - dy, x + dx, y + dy), _colour(rng, palette))
    return canvas


def _lines(rng: random.Random, size: int, number: int) -> Image.Image:
    canvas = Image.new("RGB", (size, size), "white")
    draw = ImageDraw.Draw(canvas)
    for _ in range(number):
        x, y = rng.uniform(0, size), rng.uniform(0, size)
        end = rng.gauss(x, size / 4), rng.gauss(y, size / 4)
        draw.line([(x, y), end], "black", width=round(rng.uniform(1, 7)))
    return canvas
