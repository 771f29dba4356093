"""Translates a Keras model into an OpenVINO graph, layer by layer.

This is the tuned path: unlike OpenVINO's own converter, it can make an int8 graph without data.
"""

from typing import TypeAlias

import numpy as np

from flowers.engines.openvino import convolutions, transformers
from flowers.engines.openvino.convolutions import FeatureMaps, Ranges
from flowers.engines.openvino.runtime import (
    Node,
    channels_first,
    channels_last,
    floats,
    openvino,
    ops,
)
from flowers.engines.openvino.supported import require_translatable
from flowers.system.framework import load_keras
from flowers.system.keras_types import Layer, Model, Tensor

Value: TypeAlias = FeatureMaps | Node
"""A layer's output: `FeatureMaps` between convolutions, or else a float node in Keras's layout."""


def translate(model: Model, ranges: Ranges | None = None) -> openvino.Model:
    """A graph from uint8 (1, height, width, 3) to the model's output. Given ranges, it is int8."""
    translation = Translation(model, ranges)
    return translation.graph([translation.as_in_keras(model.outputs[0])])


class Translation:
    """A node for the output of each layer. Raises `CantConvert` rather than approximate one."""

    def __init__(self, model: Model, ranges: Ranges | None = None) -> None:
        require_translatable(model)
        self._is_int8 = ranges is not None
        self._ranges = ranges or Ranges()
        self._attention_layers_seen = 0
        self._image = ops.parameter([1, *model.input_shape[1:]], np.uint8)
        self._pixels = _as_maps(ops.convert(self._image, np.float32))
        self._values: dict[str, Value] = {model.inputs[0].name: self._pixels}
        for layer in model.layers[1:]:
            tensors = load_keras().tree.flatten(layer.input)
            inputs = [self._values[tensor.name] for tensor in tensors]
            self._values[layer.output.name] = self._translate(layer, inputs)

    def as_in_keras(self, tensor: Tensor) -> Node:
        return _as_in_keras(self._values[tensor.name])

    def as_channels_first(self, tensor: Tensor) -> Node:
        return _as_maps(self._values[tensor.name]).dequantised()

    def graph(self, outputs: list[Node]) -> openvino.Model:
        return openvino.Model(outputs, [self._image])

    def _translate(self, layer: Layer, inputs: list[Value]) -> Value:
        x = inputs[0]
        match type(layer).__name__:
            case "Rescaling" if self._ranges.peaks and x is self._pixels:
                return convolutions.quantised_pixels(x.node, layer.scale, layer.offset)
            case "Rescaling":
                scaled = ops.multiply(_as_maps(x).dequantised(), np.float32(layer.scale))
                return FeatureMaps(ops.add(scaled, np.float32(layer.offset)))
            case "Conv2D" | "DepthwiseConv2D":
                return convolutions.convolve(layer, _as_maps(x), self._ranges)
            case "MaxPooling2D":
                return convolutions.max_pool(layer, _as_maps(x))
            case "GlobalAveragePooling2D":
                return convolutions.average(_as_maps(x))
            case "Concatenate" if isinstance(x, FeatureMaps):
                return convolutions.concatenate([_as_maps(value) for value in inputs])
        return self._translate_in_keras_layout(layer, [_as_in_keras(value) for value in inputs])

    def _translate_in_keras_layout(self, layer: Layer, inputs: list[Node]) -> Node:
        x = inputs[0]
        match type(layer).__name__:
            case "Dense":
                has_tokens = len(layer.output.shape) == 3
                return transformers.dense(layer, x, has_tokens and self._quantises_tokens())
            case "MultiHeadAttention":
                self._attention_layers_seen += 1
                return transformers.self_attention(layer, x, self._quantises_tokens())
            case "LayerNormalization":
                return transformers.normalise(layer, x)
            case "EinsumDense":
                kernel, bias = layer.get_weights()
                return ops.add(ops.matmul(x, floats(kernel), False, False), floats(bias))
            case "Add":
                return ops.add(*inputs)
            case "Concatenate":
                return ops.concat(inputs, -1)
            case "Reshape" | "Flatten":
                return ops.reshape(x, np.array([1, *layer.output.shape[1:]]), False)
            case "Permute":
                return ops.transpose(x, np.array([0, *layer.dims]))
            case "ZeroPadding1D":
                before, after = (np.array([0, side, 0]) for side in layer.padding)
                return ops.pad(x, before, after, "constant")
            case "Cropping1D":
                start = layer.cropping[0]
                return ops.slice(x, [start], [start + layer.output.shape[1]], step=[1], axes=[1])
            case "GlobalAveragePooling1D":
                return ops.reduce_mean(x, np.array([1]))
        raise AssertionError(f"{layer.name} is listed as supported, and has no translation")

    def _quantises_tokens(self) -> bool:
        """Not in the first block, where rounding ruins the blank patches of a line drawing."""
        return self._is_int8 and self._attention_layers_seen > 1


def _as_maps(x: Value) -> FeatureMaps:
    return x if isinstance(x, FeatureMaps) else FeatureMaps(channels_first(x))


def _as_in_keras(x: Value) -> Node:
    return channels_last(x.dequantised()) if isinstance(x, FeatureMaps) else x
