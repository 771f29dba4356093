"""Convolutions as OpenVINO nodes, in float32 or in int8 with fixed ranges.

In int8 every activation is an integer from 0 to 255, times the scale of its channel. The next
convolution's weights absorb those scales, so concatenation and pooling need no rescaling.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from flowers.engines.openvino.runtime import Node, floats, int8_weights, ops
from flowers.engines.rounding import round_keeping_sums
from flowers.system.keras_types import Layer

_LARGEST_ACTIVATION = 255
_HEIGHT_AND_WIDTH = np.array([2, 3])
_LARGEST_WEIGHT = 127
_LARGEST_SAFE_WEIGHT = 63
"""For inputs that are often near 255. Without VNNI, two products must fit in 16 bits together."""


@dataclass(frozen=True)
class Ranges:
    """By the name of a convolution, arrays of (channels,)."""

    peaks: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The largest output of each channel."""
    input_means: Mapping[str, np.ndarray] = field(default_factory=dict)
    split_channels: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The indices of output channels that get a ninth bit, as a map for each half of the range."""


@dataclass(frozen=True)
class ChannelSplit:
    """For each map, the channel that it is a part of, and the value at which that part begins."""

    channels: np.ndarray
    floors: np.ndarray


@dataclass(frozen=True)
class FeatureMaps:
    """A node of (1, maps, height, width). Its values stand for `node * scales + offset`."""

    node: Node
    scales: np.ndarray | None = None
    """One for each map, or None if the node isn't quantised."""
    offset: float = 0
    """Only the image has one."""
    split: ChannelSplit | None = None

    def dequantised(self) -> Node:
        assert not self.split, "Only a convolution can join a split channel"
        if self.scales is None:
            return self.node
        scaled = ops.multiply(self.node, _by_channel(self.scales))
        return ops.add(scaled, np.float32(self.offset)) if self.offset else scaled


def quantised_pixels(image: Node, scale: float, offset: float) -> FeatureMaps:
    """The image as the integers that it is. The first convolution absorbs its scaling."""
    node = _quantise(image, np.float32(0), np.float32(_LARGEST_ACTIVATION))
    return FeatureMaps(node, np.full(3, scale), offset)


def convolve(layer: Layer, x: FeatureMaps, ranges: Ranges) -> FeatureMaps:
    """A convolution with its bias and activation. The result is quantised if it has peaks."""
    kernel = layer.get_weights()[0]
    bias = layer.get_weights()[1] if layer.use_bias else np.zeros(kernel.shape[-1])
    padding = [side // 2 if layer.padding == "same" else 0 for side in layer.kernel_size]
    dilation = [1, 1]
    geometry = (layer.strides, padding, padding, dilation)
    peaks, split = ranges.peaks.get(layer.name), None
    if peaks is not None and layer.name in ranges.split_channels:
        peaks, split = _split_channels(peaks, ranges.split_channels[layer.name])
        kernel, bias = kernel[..., split.channels], bias[split.channels] - split.floors

    weights = floats(kernel.transpose(3, 2, 0, 1))
    if type(layer).__name__ == "DepthwiseConv2D":
        groups = floats(kernel.transpose(2, 3, 0, 1)[:, None])
        node = ops.group_convolution(x.dequantised(), groups, *geometry)
    elif x.scales is None or (x.offset and any(padding)):  # Padding would lack the offset.
        node = ops.convolution(x.dequantised(), weights, *geometry)
    else:
        rounded, correction = _quantise_weights(weights, x, ranges.input_means[layer.name])
        node = ops.convolution(x.node, rounded, *geometry)
        bias = bias + correction
    return replace(_activate(layer, ops.add(node, _by_channel(bias)), peaks), split=split)


def max_pool(layer: Layer, x: FeatureMaps) -> FeatureMaps:
    dilation, no_padding = [1, 1], [0, 0]
    pool = ops.max_pool(x.node, layer.strides, dilation, no_padding, no_padding, layer.pool_size)
    return replace(x, node=pool.output(0))


def average(x: FeatureMaps) -> Node:
    """The mean of each map, as float (1, maps)."""
    means = replace(x, node=ops.reduce_mean(x.node, _HEIGHT_AND_WIDTH, keep_dims=True))
    return ops.squeeze(means.dequantised(), _HEIGHT_AND_WIDTH)


def concatenate(parts: list[FeatureMaps]) -> FeatureMaps:
    scales = [part.scales for part in parts if part.scales is not None and not part.offset]
    if len(scales) < len(parts):
        return FeatureMaps(ops.concat([part.dequantised() for part in parts], axis=1))
    return FeatureMaps(ops.concat([part.node for part in parts], axis=1), np.concatenate(scales))


def _split_channels(peaks: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, ChannelSplit]:
    """The peak of each map, and the split. The upper halves follow all the other maps."""
    lower_peaks = peaks.copy()
    lower_peaks[chosen] /= 2
    channels = np.concatenate([np.arange(len(peaks)), chosen])
    floors = np.concatenate([np.zeros_like(peaks), lower_peaks[chosen]])
    return lower_peaks[channels], ChannelSplit(channels, floors)


def _activate(layer: Layer, node: Node, peaks: np.ndarray | None) -> FeatureMaps:
    if layer.activation.__name__ == "linear":
        return FeatureMaps(node)
    node = ops.relu(node)
    if peaks is None:
        return FeatureMaps(node)
    node = _quantise(node, _by_channel(np.zeros_like(peaks)), _by_channel(peaks))
    return FeatureMaps(node, floats(peaks / _LARGEST_ACTIVATION))


def _quantise(node: Node, low: np.ndarray | np.float32, high: np.ndarray | np.float32) -> Node:
    """From values between `low` and `high` to the integers from 0 to 255."""
    largest = np.float32(_LARGEST_ACTIVATION)
    return ops.fake_quantize(node, low, high, np.float32(0), largest, _LARGEST_ACTIVATION + 1)


def _quantise_weights(
    weights: np.ndarray, x: FeatureMaps, input_means: np.ndarray
) -> tuple[Node, np.ndarray]:
    """Int8 weights for the integers of `x`, and the (filters,) that the bias must make up for.

    `weights` is (filters, channels, height, width).
    """
    assert x.scales is not None
    for_offset = x.offset * weights.sum(axis=(1, 2, 3))
    if x.split:
        weights = weights[:, x.split.channels]
        input_means = input_means[x.split.channels] - x.split.floors
    weights = weights * _by_channel(x.scales)
    largest = _LARGEST_SAFE_WEIGHT if x.offset or x.split else _LARGEST_WEIGHT
    scale = np.maximum(np.abs(weights).max(axis=(1, 2, 3), keepdims=True), 1e-20) / largest
    windows = (weights / scale).reshape(*weights.shape[:2], -1)
    integers = round_keeping_sums(windows).reshape(weights.shape).clip(-largest, largest)
    # Rounded weights shift the mean output.
    errors = (weights - integers * scale).sum(axis=(2, 3))
    mean_inputs = ((input_means - x.offset) / x.scales).clip(0, _LARGEST_ACTIVATION)
    return int8_weights(integers, scale), for_offset + errors @ mean_inputs


def _by_channel(values: np.ndarray) -> np.ndarray:
    return floats(values).reshape(1, -1, 1, 1)
