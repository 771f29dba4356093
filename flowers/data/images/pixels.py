"""Bare pixel arrays: which axis is colour, and what number means white."""

import math
from dataclasses import dataclass

import numpy as np

from flowers.errors import FlowersError, UnreadableImage
from flowers.system.storage import JsonObject

_CHANNELS = (1, 3, 4)
_FLOAT_RANGES = ((0, 1), (-0.5, 0.5), (-1, 1))
_OVERSHOOT = 0.1  # Resampling rings a little past black and white.
_STANDARDISED_LIMIT = 16
_NEARLY_BLACK = 0.01
_SENSOR_BITS = (10, 12, 14, 16)
_LEAST_CONTRAST = 1 / 8
_CLEARLY_SMOOTHER = 0.9


@dataclass(frozen=True)
class KeptRange:
    """The range that a run was trained with. It reads new arrays the same way."""

    black: float
    white: float
    lowest: float
    highest: float
    """Training saw values from `lowest` to `highest`, which include black and white."""
    scales_uint8: bool

    def could_hold(self, lowest: float, highest: float) -> bool:
        slack = (self.highest - self.lowest) / 2
        return self.lowest - slack < lowest and highest < self.highest + slack


@dataclass(frozen=True)
class TrainedPixels:
    """What a run keeps of how its pixels were stored, as `pixels` in metrics.json."""

    value_range: KeptRange | None = None
    is_greyscale: bool = False
    is_channels_first: bool = False

    @classmethod
    def from_json(cls, stored: JsonObject) -> "TrainedPixels":
        kept = stored.get("value_range")
        return cls(**{**stored, "value_range": KeptRange(**kept) if kept else None})


@dataclass
class ValueRange:
    """One range for a whole source. A dark image alone would suggest the wrong one."""

    black: float = 0
    white: float = 255
    _lowest: float = math.inf
    _highest: float = -math.inf
    _is_float: bool = False
    _has_uint8: bool = False
    _scales_uint8: bool = False

    def observe(self, values: np.ndarray) -> None:
        if values.dtype == np.uint8:
            self._has_uint8 = True
        elif values.size:
            self._is_float |= values.dtype.kind == "f"
            lowest, highest = float(values.min()), float(values.max())
            if math.isfinite(lowest + highest):
                self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)

    def settle(self, chosen: list[float] | None, kept: KeptRange | None) -> None:
        """Take the user's range, or else the run's, or else infer one from all that was seen."""
        run_scales_uint8 = kept is not None and kept.scales_uint8
        self._scales_uint8 = self._has_uint8 and (bool(chosen) or run_scales_uint8)
        if chosen:
            self.black, self.white = chosen
        elif kept and kept.could_hold(self._lowest, self._highest):
            self.black, self.white = kept.black, kept.white
        elif self.is_needed:
            self.black, self.white = self._infer()

    @property
    def is_needed(self) -> bool:
        """False if there are no bare pixels, or only plain uint8 ones."""
        return self._lowest <= self._highest or self._scales_uint8

    def doubt_about(self, kept: KeptRange) -> str | None:
        """A warning, if these pixels seem to be stored differently from a run's training images."""
        trained = f"{kept.black:g} to {kept.white:g}"
        if not kept.could_hold(self._lowest, self._highest):
            return (
                f"The model was trained on pixel values from {trained}, which these don't fit. "
                f"They are read as {self.black:g} to {self.white:g} (data.value_range)."
            )
        nearly_black = kept.black + _NEARLY_BLACK * (kept.white - kept.black)
        if math.isfinite(self._highest) and self._highest < nearly_black:
            return (
                f"These images are almost black in the model's range of pixel values, {trained}. "
                "If they have another range, give it as data.value_range."
            )
        return None

    def to_keep(self) -> KeptRange | None:
        if not self.is_needed:
            return None
        lowest, highest = min(self._lowest, self.black), max(self._highest, self.white)
        return KeptRange(self.black, self.white, lowest, highest, self._scales_uint8)

    def to_uint8(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8 and not self._scales_uint8:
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
        small_ranges = _FLOAT_RANGES if self._is_float else ((0, 1),)
        for black, white in small_ranges:
            slack = _OVERSHOOT * (white - black)
            if black - slack <= lowest and highest <= white + slack:
                return black, white
        is_large = highest > _STANDARDISED_LIMIT or not self._is_float
        if is_large and lowest >= -_OVERSHOOT * min(highest, 255):
            if highest <= 255 * (1 + _OVERSHOOT):
                return 0, 255
            # Sensors store fewer bits in 16. Floats that large are more often temperatures.
            depths = _SENSOR_BITS if highest >= 2**14 or not self._is_float else ()
            white = next((2**bits - 1 for bits in depths if highest < 2**bits), 0)
            if white and highest - lowest >= _LEAST_CONTRAST * white:
                return 0, white
        raise FlowersError(
            f"Pixel values run from {lowest:g} to {highest:g}, which is no usual range. "
            f"Say what black and white are, as in data.value_range=[{lowest:g},{highest:g}]"
        )


def is_image_shape(shape: tuple[int, ...]) -> bool:
    has_colour_axis = len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS)
    return (len(shape) == 2 or has_colour_axis) and min(shape) > 0


def is_channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] in _CHANNELS and shape[2] not in _CHANNELS


def channels_last(image: np.ndarray) -> np.ndarray:
    """One image as (height, width, channels), however it was stored."""
    if not is_image_shape(image.shape):
        raise UnreadableImage(f"shape {image.shape} isn't greyscale, RGB or RGBA")
    if image.ndim == 2:
        return image[..., None]
    return image.transpose(1, 2, 0) if is_channels_first(image.shape) else image


def square_shape(rows: np.ndarray) -> tuple[int, int, int] | None:
    """The shape of the square images that these flat (images, values) are. Their length can't fit
    both colour and greyscale.

    Colours may come pixel by pixel, or plane by plane as in CIFAR. The right reading is smoother.
    """
    length = rows.shape[1]
    side = math.isqrt(length // 3)
    if side > 1 and 3 * side * side == length:
        if rows.dtype.kind in "biuf" and side not in _CHANNELS:
            by_pixel = _roughness(rows.reshape(-1, side, side, 3))
            by_plane = _roughness(rows.reshape(-1, side, side))
            if by_plane < _CLEARLY_SMOOTHER * by_pixel:
                return 3, side, side
        return side, side, 3
    side = math.isqrt(length)
    return (side, side, 1) if side > 1 and side * side == length else None


def _roughness(images: np.ndarray) -> float:
    """The mean difference between neighbours, down and across (images, height, width, ...)."""
    values = np.nan_to_num(images.astype(np.float64), posinf=0, neginf=0)
    return sum(float(np.abs(np.diff(values, axis=axis)).mean()) for axis in (1, 2))
