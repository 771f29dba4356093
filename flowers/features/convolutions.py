"""Convolutions as OpenVINO nodes, in float32 or in int8 with fixed ranges.

In int8 every activation is a whole number from 0 to 255 that stands for so many `steps` of its
channel, and the next convolution's weights absorb those steps. Concatenation and pooling then
need no rescaling.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flowers.features.vino import floats, int8_weights, ops

_LEVELS = 255
_AREA = np.array([2, 3])
_LARGEST_WEIGHT = 127
_LARGEST_SAFE_WEIGHT = 63
"""For inputs that are often near 255. Without VNNI, two products must fit in 16 bits together."""


@dataclass(frozen=True)
class Calibration:
    """By layer name: the largest output of each channel, and the mean input of each."""

    peaks: Mapping[str, np.ndarray] = field(default_factory=dict)
    input_means: Mapping[str, np.ndarray] = field(default_factory=dict)
    halved: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Output channels that get a ninth bit, from a plane for each half of their range."""


@dataclass(frozen=True)
class Halves:
    """For each plane, the channel that it is a part of, and the value at which it begins."""

    channels: np.ndarray
    floors: np.ndarray


@dataclass(frozen=True)
class Planes:
    """Feature maps, channels first."""

    node: Any
    steps: np.ndarray | None = None
    """What one unit of each plane is worth, or None for real numbers."""
    offset: float = 0
    """What zero is worth. Only the image has one."""
    halves: Halves | None = None

    def real(self) -> Any:
        assert not self.halves
        if self.steps is None:
            return self.node
        scaled = ops.multiply(self.node, _by_channel(self.steps))
        return ops.add(scaled, np.float32(self.offset)) if self.offset else scaled


def pixels(image: Any, scale: float, offset: float) -> Planes:
    """The image as the whole numbers that it is. The first convolution absorbs its scaling."""
    bounds = (np.float32(0), np.float32(_LEVELS)) * 2
    return Planes(ops.fake_quantize(image, *bounds, _LEVELS + 1), np.full(3, scale), offset)


def convolve(layer: Any, x: Planes, calibration: Calibration) -> Planes:
    kernel, *biases = layer.get_weights()
    bias = biases[0] if biases else np.zeros(kernel.shape[-1])
    padding = [side // 2 if layer.padding == "same" else 0 for side in layer.kernel_size]
    geometry = (layer.strides, padding, padding, [1, 1])
    peaks, halves = calibration.peaks.get(layer.name), None
    if peaks is not None and layer.name in calibration.halved:
        peaks, halves = _halve(peaks, calibration.halved[layer.name])
        kernel, bias = kernel[..., halves.channels], bias[halves.channels] - halves.floors

    weights = floats(kernel.transpose(3, 2, 0, 1))
    if type(layer).__name__ == "DepthwiseConv2D":
        groups = floats(kernel.transpose(2, 3, 0, 1)[:, None])
        node = ops.group_convolution(x.real(), groups, *geometry)
    elif x.steps is None or (x.offset and any(padding)):
        node = ops.convolution(x.real(), weights, *geometry)
    else:
        rounded, shift = _absorb(x, x.steps, weights, calibration.input_means[layer.name])
        node, bias = ops.convolution(x.node, rounded, *geometry), bias + shift
    return replace(_activate(layer, ops.add(node, _by_channel(bias)), peaks), halves=halves)


def max_pool(layer: Any, x: Planes) -> Planes:
    pool = ops.max_pool(x.node, layer.strides, [1, 1], [0, 0], [0, 0], layer.pool_size)
    return replace(x, node=pool.output(0))


def average(x: Planes) -> Any:
    return ops.squeeze(replace(x, node=ops.reduce_mean(x.node, _AREA, True)).real(), _AREA)


def concatenate(parts: list[Planes]) -> Planes:
    steps = [one.steps for one in parts if one.steps is not None and not one.offset]
    if len(steps) < len(parts):
        return Planes(ops.concat([part.real() for part in parts], 1))
    return Planes(ops.concat([part.node for part in parts], 1), np.concatenate(steps))


def _halve(peaks: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, Halves]:
    """The upper halves follow all the other planes."""
    lower = np.where(np.isin(np.arange(len(peaks)), chosen), peaks / 2, peaks)
    halves = Halves(np.r_[: len(peaks), chosen], np.r_[0 * peaks, lower[chosen]])
    return lower[halves.channels], halves


def _activate(layer: Any, node: Any, peaks: np.ndarray | None) -> Planes:
    if layer.activation.__name__ == "linear":
        return Planes(node)
    if layer.activation.__name__ != "relu":
        raise NotImplementedError(f"The CPU engine has only ReLU after a convolution: {layer.name}")
    node = ops.relu(node)
    if peaks is None:
        return Planes(node)
    bounds = _by_channel(0 * peaks), _by_channel(peaks), np.float32(0), np.float32(_LEVELS)
    return Planes(ops.fake_quantize(node, *bounds, _LEVELS + 1), floats(peaks / _LEVELS))


def _absorb(
    x: Planes, steps: np.ndarray, weights: np.ndarray, means: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Int8 weights for the whole numbers of `x`, and what the bias must make up for."""
    shift = x.offset * weights.sum(axis=(1, 2, 3))
    if x.halves:
        weights, means = weights[:, x.halves.channels], means[x.halves.channels] - x.halves.floors
    weights = weights * _by_channel(steps)
    largest = _LARGEST_SAFE_WEIGHT if x.offset or x.halves else _LARGEST_WEIGHT
    step = np.maximum(np.abs(weights).max(axis=(1, 2, 3), keepdims=True), 1e-20) / largest
    whole = _round_keeping_sums(weights / step).clip(-largest, largest)
    # Rounded weights shift the mean output.
    errors = (weights - whole * step).sum(axis=(2, 3))
    return int8_weights(whole, step), shift + errors @ ((means - x.offset) / steps).clip(0, _LEVELS)


def _round_keeping_sums(weights: np.ndarray) -> np.ndarray:
    """Round so that each window keeps its sum: smooth parts of a picture respond to that sum."""
    taps = weights.reshape(*weights.shape[:2], -1)
    whole = np.round(taps)
    excess = np.round((whole - taps).sum(axis=-1, keepdims=True))
    rank = np.argsort(np.argsort((taps - whole) * np.sign(excess)))
    whole -= np.sign(excess) * (rank < np.abs(excess))
    return whole.reshape(weights.shape)


def _by_channel(values: np.ndarray) -> np.ndarray:
    return floats(values).reshape(1, -1, 1, 1)
