"""Bare pixel arrays: which axis is colour, and what number means white."""

import math
from dataclasses import dataclass

import numpy as np

from flowers.errors import FlowersError, UnreadableImage

_CHANNELS = (1, 3, 4)
_FLOAT_RANGES = ((0, 1), (-0.5, 0.5), (-1, 1))
_OVERSHOOT = 0.1  # Resampling rings a little past black and white.
_STANDARDISED_LIMIT = 16


@dataclass
class ValueRange:
    """One range for a whole source. A dark image alone would suggest the wrong one."""

    black: float = 0
    white: float = 255
    _lowest: float = math.inf
    _highest: float = -math.inf
    _is_float: bool = False
    _is_chosen: bool = False

    def observe(self, values: np.ndarray) -> None:
        if values.dtype == np.uint8 or not values.size:
            return
        self._is_float |= values.dtype.kind == "f"
        lowest, highest = float(values.min()), float(values.max())
        if math.isfinite(lowest + highest):
            self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)

    def settle(self, chosen: list[float] | None) -> str | None:
        """Decide from all that was observed. Returns a note, unless all was plain uint8."""
        if self._lowest > self._highest and not chosen:
            return None
        self._is_chosen = bool(chosen)
        self.black, self.white = chosen or self._infer()
        return f"Pixel values run from {self.black:g} to {self.white:g} (data.value_range)."

    def to_uint8(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8 and not self._is_chosen:
            return values
        scaled = values.astype(np.float32)
        if not np.isfinite(scaled).all():
            raise UnreadableImage("holds values that aren't numbers")
        scale = 255 / (self.white - self.black)
        scaled *= scale
        scaled += 0.5 - self.black * scale
        return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)

    def _infer(self) -> tuple[float, float]:
        lowest, highest = self._lowest, self._highest
        for black, white in _FLOAT_RANGES if self._is_float else ((0, 1),):
            slack = _OVERSHOOT * (white - black)
            if black - slack <= lowest and highest <= white + slack:
                return black, white
        is_large = highest > _STANDARDISED_LIMIT or not self._is_float
        if is_large and lowest >= -_OVERSHOOT * min(highest, 255):
            if highest <= 255 * (1 + _OVERSHOOT):
                return 0, 255
            if 2**14 <= highest < 2**16:
                return 0, 2**16 - 1
        raise FlowersError(
            f"Pixel values run from {lowest:.4g} to {highest:.4g}, which is no usual range. "
            f"Say what black and white are, as in data.value_range=[{lowest:.4g},{highest:.4g}]"
        )


def is_image_shape(shape: tuple[int, ...]) -> bool:
    has_colour_axis = len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS)
    return (len(shape) == 2 or has_colour_axis) and min(shape) > 0


def channels_last(image: np.ndarray) -> np.ndarray:
    if not is_image_shape(image.shape):
        raise UnreadableImage(f"shape {image.shape} isn't greyscale, RGB or RGBA")
    if image.ndim == 2:
        return image[..., None]
    return image if image.shape[2] in _CHANNELS else image.transpose(1, 2, 0)


def square_shape(length: int) -> tuple[int, int, int] | None:
    """The square colour or greyscale image with this many values. No length fits both."""
    for channels in (3, 1):
        side = math.isqrt(length // channels)
        if side > 1 and side * side * channels == length:
            return side, side, channels
    return None
