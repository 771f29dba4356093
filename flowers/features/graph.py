"""Translates a convolutional Keras model into an OpenVINO graph, in float32 or int8.

In int8 every activation is a whole number from 0 to 255 that stands for so many `steps` of its
channel, and the next convolution's weights absorb those steps. Concatenation and pooling then
need no rescaling.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowers.features.vino import openvino, ops

_LEVELS = 255
_SPACE = np.array([2, 3])


@dataclass(frozen=True)
class Calibration:
    """By layer name: the largest output of each channel, and the mean input of each."""

    peaks: Mapping[str, np.ndarray]
    input_means: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class _Value:
    node: Any
    steps: np.ndarray | None = None
    """What one unit of each channel is worth, or None for real numbers."""


class Graph:
    """One uint8 image in, channels last; its features out."""

    def __init__(self, model: Any, calibration: Calibration | None = None) -> None:
        self._calibration = calibration or Calibration({}, {})
        self._image = ops.parameter([1, *model.input.shape[1:]], np.uint8)
        planes = ops.transpose(ops.convert(self._image, np.float32), np.array([0, 3, 1, 2]))
        self._values = {model.input.name: _Value(planes)}
        for layer in model.layers[1:]:
            self._values[layer.output.name] = self._translate(layer)
        self.features = self.node(model.output)

    def node(self, keras_tensor: Any) -> Any:
        return self._values[keras_tensor.name].node

    def model(self, *outputs: Any) -> Any:
        return openvino.Model(list(outputs), [self._image])

    def _translate(self, layer: Any) -> _Value:
        kind = type(layer).__name__
        if kind == "Concatenate":
            return _concatenate([self._values[tensor.name] for tensor in layer.input])
        x = self._values[layer.input.name]
        match kind:
            case "Rescaling":
                scaled = ops.multiply(x.node, np.float32(layer.scale))
                return _Value(ops.add(scaled, np.float32(layer.offset)))
            case "MaxPooling2D":
                none = [0, 0]
                pool = ops.max_pool(x.node, layer.strides, [1, 1], none, none, layer.pool_size)
                return _Value(pool.output(0), x.steps)
            case "GlobalAveragePooling2D":
                mean = ops.reduce_mean(x.node, _SPACE)
                return _Value(mean if x.steps is None else ops.multiply(mean, x.steps[None]))
            case "Conv2D" | "DepthwiseConv2D":
                return self._activate(layer, self._convolve(layer, x))
        raise NotImplementedError(f"The CPU engine has no translation for {kind} layers")

    def _convolve(self, layer: Any, x: _Value) -> Any:
        kernel, *biases = layer.get_weights()
        bias = biases[0] if biases else np.zeros(kernel.shape[-1])
        padding = [side // 2 if layer.padding == "same" else 0 for side in layer.kernel_size]
        geometry = (layer.strides, padding, padding, [1, 1])
        if type(layer).__name__ == "DepthwiseConv2D":
            groups = _floats(kernel.transpose(2, 3, 0, 1)[:, None])
            return ops.add(ops.group_convolution(x.node, groups, *geometry), _by_channel(bias))
        weights = _floats(kernel.transpose(3, 2, 0, 1))
        if x.steps is not None:
            weights, errors = _quantize(weights * _by_channel(x.steps))
            # Rounded weights shift the mean output; the bias shifts it back.
            bias = bias + errors @ (self._calibration.input_means[layer.name] / x.steps)
        return ops.add(ops.convolution(x.node, weights, *geometry), _by_channel(bias))

    def _activate(self, layer: Any, node: Any) -> _Value:
        if layer.activation.__name__ == "linear":
            return _Value(node)
        node = ops.relu(node)
        peaks = self._calibration.peaks.get(layer.name)
        if peaks is None:
            return _Value(node)
        bounds = _by_channel(0 * peaks), _by_channel(peaks), np.float32(0), np.float32(_LEVELS)
        return _Value(ops.fake_quantize(node, *bounds, _LEVELS + 1), _floats(peaks / _LEVELS))


def _concatenate(parts: list[_Value]) -> _Value:
    steps = [part.steps for part in parts if part.steps is not None]
    joined = ops.concat([part.node for part in parts], 1)
    return _Value(joined, np.concatenate(steps) if steps else None)


def _quantize(weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """Int8 weights as a node, and what rounding took from each (output, input) pair."""
    step = np.maximum(np.abs(weights).max(axis=(1, 2, 3), keepdims=True), 1e-20) / 127
    whole = _round_keeping_sums(weights / step)
    node = ops.multiply(ops.convert(ops.constant(whole.astype(np.int8)), np.float32), step)
    return node, (weights - whole * step).sum(axis=(2, 3))


def _round_keeping_sums(weights: np.ndarray) -> np.ndarray:
    """Round so that each window keeps its sum: smooth parts of a picture respond to that sum."""
    taps = weights.reshape(*weights.shape[:2], -1)
    whole = np.round(taps)
    excess = np.round((whole - taps).sum(axis=-1, keepdims=True))
    rank = np.argsort(np.argsort((taps - whole) * np.sign(excess)))
    whole -= np.sign(excess) * (rank < np.abs(excess))
    return np.clip(whole, -127, 127).reshape(weights.shape)


def _floats(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


def _by_channel(values: np.ndarray) -> np.ndarray:
    return _floats(values).reshape(1, -1, 1, 1)
