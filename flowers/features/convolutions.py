"""Convolutions as OpenVINO nodes, in float32 or in int8 with fixed ranges.

In int8 every activation is a whole number from 0 to 255 that stands for so many `steps` of its
channel, and the next convolution's weights absorb those steps. Concatenation and pooling then
need no rescaling.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowers.features.vino import floats, int8_weights, ops

_LEVELS = 255


@dataclass(frozen=True)
class Calibration:
    """By layer name: the largest output of each channel, and the mean input of each."""

    peaks: Mapping[str, np.ndarray]
    input_means: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Planes:
    """Feature maps, channels first."""

    node: Any
    steps: np.ndarray | None = None
    """What one unit of each channel is worth, or None for real numbers."""

    def real(self) -> Any:
        return self.node if self.steps is None else ops.multiply(self.node, _by_channel(self.steps))


def convolve(layer: Any, x: Planes, calibration: Calibration) -> Planes:
    kernel, *biases = layer.get_weights()
    bias = biases[0] if biases else np.zeros(kernel.shape[-1])
    padding = [side // 2 if layer.padding == "same" else 0 for side in layer.kernel_size]
    geometry = (layer.strides, padding, padding, [1, 1])
    if type(layer).__name__ == "DepthwiseConv2D":
        groups = floats(kernel.transpose(2, 3, 0, 1)[:, None])
        node = ops.group_convolution(x.real(), groups, *geometry)
    else:
        weights = floats(kernel.transpose(3, 2, 0, 1))
        if x.steps is not None:
            weights, errors = _quantize(weights * _by_channel(x.steps))
            # Rounded weights shift the mean output; the bias shifts it back.
            bias = bias + errors @ (calibration.input_means[layer.name] / x.steps)
        node = ops.convolution(x.node, weights, *geometry)
    return _activate(layer, ops.add(node, _by_channel(bias)), calibration.peaks.get(layer.name))


def max_pool(layer: Any, x: Planes) -> Planes:
    pool = ops.max_pool(x.node, layer.strides, [1, 1], [0, 0], [0, 0], layer.pool_size)
    return Planes(pool.output(0), x.steps)


def average(x: Planes) -> Any:
    mean = ops.reduce_mean(x.node, np.array([2, 3]))
    return mean if x.steps is None else ops.multiply(mean, x.steps[None])


def concatenate(parts: list[Planes]) -> Planes:
    steps = [part.steps for part in parts if part.steps is not None]
    if len(steps) < len(parts):
        return Planes(ops.concat([part.real() for part in parts], 1))
    return Planes(ops.concat([part.node for part in parts], 1), np.concatenate(steps))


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


def _quantize(weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """Int8 weights as a node, and what rounding took from each (output, input) pair."""
    step = np.maximum(np.abs(weights).max(axis=(1, 2, 3), keepdims=True), 1e-20) / 127
    whole = _round_keeping_sums(weights / step)
    return int8_weights(whole, step), (weights - whole * step).sum(axis=(2, 3))


def _round_keeping_sums(weights: np.ndarray) -> np.ndarray:
    """Round so that each window keeps its sum: smooth parts of a picture respond to that sum."""
    taps = weights.reshape(*weights.shape[:2], -1)
    whole = np.round(taps)
    excess = np.round((whole - taps).sum(axis=-1, keepdims=True))
    rank = np.argsort(np.argsort((taps - whole) * np.sign(excess)))
    whole -= np.sign(excess) * (rank < np.abs(excess))
    return np.clip(whole, -127, 127).reshape(weights.shape)


def _by_channel(values: np.ndarray) -> np.ndarray:
    return floats(values).reshape(1, -1, 1, 1)
