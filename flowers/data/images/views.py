"""Augmentation: a seeded crop, flip and change of brightness."""

import random
from collections.abc import Collection
from dataclasses import dataclass, replace

from PIL import Image

VERSION = 1
"""Raised when a seed would give another view, which retires the features of cached views."""
CROP, MIRROR, BRIGHTNESS = "crop", "mirror", "brightness"
ALL_CHANGES = frozenset((CROP, MIRROR, BRIGHTNESS))

_SMALLEST_AREA, _MOST_STRETCH, _MOST_BRIGHTER = 0.35, 4 / 3, 1.25


@dataclass(frozen=True, slots=True)
class View:
    """The crop is in shares of the upright picture's sides. The default is the picture itself."""

    left: float = 0
    top: float = 0
    width: float = 1
    height: float = 1
    is_mirrored: bool = False
    brightness: float = 1

    @classmethod
    def random(cls, seed: str, changes: Collection[str] = ALL_CHANGES) -> "View":
        draw = random.Random(seed).random  # The one method that is the same in every Python.
        area = _SMALLEST_AREA + (1 - _SMALLEST_AREA) * draw()
        stretch = _MOST_STRETCH ** (2 * draw() - 1)
        width, height = min(1, (area * stretch) ** 0.5), min(1, (area / stretch) ** 0.5)
        left, top = (1 - width) * draw(), (1 - height) * draw()
        is_mirrored = draw() < 0.5
        brightness = _MOST_BRIGHTER ** (2 * draw() - 1)
        crop = cls(left, top, width, height) if CROP in changes else cls()
        return replace(
            crop,
            is_mirrored=is_mirrored and MIRROR in changes,
            brightness=brightness if BRIGHTNESS in changes else 1,
        )

    @classmethod
    def showing(cls, change: str, seed: str) -> "View":
        """With that change alone, which is sure to be made."""
        view = cls.random(seed, [change])
        if change == BRIGHTNESS:
            return cls(brightness=_MOST_BRIGHTER if view.brightness > 1 else 1 / _MOST_BRIGHTER)
        return cls(is_mirrored=True) if change == MIRROR else view

    def apply(self, image: Image.Image, size: tuple[int, int]) -> Image.Image:
        """This view of the picture, at `size` as (width, height)."""
        right, bottom = min(1, self.left + self.width), min(1, self.top + self.height)
        box = (
            self.left * image.width,
            self.top * image.height,
            right * image.width,
            bottom * image.height,
        )
        image = image.resize(size, Image.Resampling.BILINEAR, box)
        if self.is_mirrored:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if self.brightness != 1:
            image = image.point(lambda level: min(255, level * self.brightness))
        return image


WHOLE = View()
