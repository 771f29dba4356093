"""The `sample` data set: five kinds of flower, drawn so that no download is needed."""

import cmath
import colorsys
import math
import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

from flowers.system.parallel import ordered_map

VERSION = 1
_PER_KIND = 50
_OVERSAMPLING = 2

Span = tuple[float, float]
Colour = tuple[int, ...]


@dataclass(frozen=True)
class _Kind:
    """A kind of flower. Each picture draws its own values from these choices and spans."""

    hues: tuple[float, ...]
    saturation: Span
    petals: tuple[int, int]
    petal_width: Span
    rings: int = 1
    centre_radius: Span = (0, 0)
    centre_colour: tuple[float, float, float] = (0, 0, 0)
    spread: float = 2 * math.pi
    """The angle that the petals fan over."""


_KINDS = {
    "daisy": _Kind(
        (0.15, 0.9), (0, 0.25), (12, 24), (0.08, 0.15), 1, (0.18, 0.3), (0.13, 0.9, 0.9)
    ),
    "dandelion": _Kind((0.13, 0.15), (0.1, 1), (30, 60), (0.02, 0.05), 3),
    "roses": _Kind((0, 0.95, 0.08, 0.14), (0.3, 1), (5, 8), (0.3, 0.5), 4),
    "sunflowers": _Kind(
        (0.11, 0.14), (0.7, 1), (14, 26), (0.09, 0.16), 2, (0.3, 0.5), (0.07, 0.8, 0.25)
    ),
    "tulips": _Kind((0, 0.92, 0.13, 0.78), (0.4, 1), (3, 5), (0.2, 0.3), spread=0.9),
}


def draw_sample(folder: Path) -> None:
    def save(job: tuple[str, int]) -> None:
        name, number = job
        (folder / name).mkdir(exist_ok=True)
        picture = scene(name, random.Random(f"{name}{number}"))
        picture.save(folder / name / f"{name}_{number:02}.jpg", quality=88)

    list(ordered_map(save, [(name, number) for name in _KINDS for number in range(_PER_KIND)]))


def one_of_each() -> list[Image.Image]:
    return [scene(name, random.Random(name)) for name in _KINDS]


def _colour(hue: float, saturation: float, value: float) -> Colour:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))


def scene(name: str, rng: random.Random) -> Image.Image:
    kind = _KINDS[name]
    width, height = (_OVERSAMPLING * rng.randint(200, 320) for _ in range(2))
    canvas = _background(rng).resize((width, height), Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(canvas)
    flowers = rng.choice((1, 1, 2, 3, 5))
    hue, saturation = rng.choice(kind.hues), rng.uniform(*kind.saturation)
    for _ in range(flowers):
        x, y = width * rng.uniform(0.2, 0.8), height * rng.uniform(0.25, 0.7)
        radius = min(width, height) * rng.uniform(0.2, 0.42) / flowers**0.4
        stem = _colour(rng.uniform(0.22, 0.33), 0.7, rng.uniform(0.3, 0.6))
        draw.line([(x, y), (x + rng.gauss(0, 40), height)], stem, width=round(radius / 12))
        _blossom(draw, kind, rng, complex(x, y), radius, (rng.gauss(hue, 0.01), saturation))
    return canvas.reduce(_OVERSAMPLING).filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.2)))


def _background(rng: random.Random) -> Image.Image:
    hue = rng.choice((0.25, 0.3, 0.35, 0.58, 0.08))
    canvas = Image.new("RGB", (96, 96), _colour(hue, rng.uniform(0.2, 0.7), rng.uniform(0.2, 0.9)))
    draw = ImageDraw.Draw(canvas)
    for _ in range(rng.randint(10, 120)):
        patch = _colour(rng.gauss(hue, 0.05), rng.uniform(0.3, 0.8), rng.uniform(0.15, 0.8))
        draw.circle((rng.uniform(0, 96), rng.uniform(0, 96)), rng.uniform(1, 10), patch)
    return canvas.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 3)))


def _blossom(
    draw: ImageDraw.ImageDraw,
    kind: _Kind,
    rng: random.Random,
    centre: complex,
    radius: float,
    tint: tuple[float, float],
) -> None:
    squash, lean = rng.uniform(0.55, 1), cmath.rect(1, rng.gauss(0, 0.3))

    def outline(points: list[complex]) -> list[tuple[float, float]]:
        placed = (centre + radius * lean * complex(p.real, p.imag * squash) for p in points)
        return [(point.real, point.imag) for point in placed]

    circle = [cmath.rect(1, step * math.pi / 10) for step in range(20)]
    petals, width = rng.randint(*kind.petals), rng.uniform(*kind.petal_width)
    for ring in range(kind.rings):
        for petal in range(petals):
            angle = kind.spread * ((petal + rng.uniform(0.2, 0.8) + ring / 2) / petals - 0.5)
            reach = cmath.rect(0.75**ring * rng.uniform(0.85, 1.05), angle - math.pi / 2)
            shape = [reach * complex(0.5 + point.real / 2, point.imag * width) for point in circle]
            value = rng.uniform(0.75, 1)
            draw.polygon(outline(shape), _colour(*tint, value), _colour(*tint, 0.7 * value))
    if disc := rng.uniform(*kind.centre_radius):
        draw.polygon(outline([disc * point for point in circle]), _colour(*kind.centre_colour))
