"""Translates a Keras model into an OpenVINO graph, layer by layer."""

from typing import Any

import numpy as np

from flowers.features import convolutions, tokens
from flowers.features.convolutions import Calibration, Planes
from flowers.features.vino import channels_first, channels_last, floats, openvino, ops

Value = Any
"""`Planes` between convolutions, and elsewhere a float node in Keras's own layout."""


class Graph:
    """One uint8 image in, channels last; its features out. Given a calibration, it is int8."""

    def __init__(self, model: Any, calibration: Calibration | None = None) -> None:
        self._is_int8, self._attentions = calibration is not None, 0
        self._calibration = calibration or Calibration()
        self._image = ops.parameter([1, *model.input.shape[1:]], np.uint8)
        self._pixels = _planes(ops.convert(self._image, np.float32))
        self._values = {model.input.name: self._pixels}
        for layer in model.layers[1:]:
            given = layer.input if isinstance(layer.input, list) else [layer.input]
            inputs = [self._values[tensor.name] for tensor in given]
            self._values[layer.output.name] = self._translate(layer, inputs)
        self.features = self._values[model.output.name]

    def planes(self, keras_tensor: Any) -> Any:
        return _planes(self._values[keras_tensor.name]).real()

    def model(self, *outputs: Any) -> Any:
        return openvino.Model(list(outputs), [self._image])

    def _translate(self, layer: Any, inputs: list[Value]) -> Value:
        x = inputs[0]
        match type(layer).__name__:
            case "Rescaling" if self._calibration.peaks and x is self._pixels:
                return convolutions.pixels(x.node, layer.scale, layer.offset)
            case "Rescaling":
                scaled = ops.multiply(_planes(x).real(), np.float32(layer.scale))
                return Planes(ops.add(scaled, np.float32(layer.offset)))
            case "Conv2D" | "DepthwiseConv2D":
                return convolutions.convolve(layer, _planes(x), self._calibration)
            case "MaxPooling2D":
                return convolutions.max_pool(layer, _planes(x))
            case "GlobalAveragePooling2D":
                return convolutions.average(_planes(x))
            case "Concatenate" if isinstance(x, Planes):
                return convolutions.concatenate(list(map(_planes, inputs)))
        return self._translate_plain(layer, list(map(_plain, inputs)))

    def _translate_plain(self, layer: Any, inputs: list[Any]) -> Any:
        x = inputs[0]
        match kind := type(layer).__name__:
            case "Dense":
                return tokens.dense(layer, x, self._rounds_tokens())
            case "MultiHeadAttention":
                self._attentions += 1
                return tokens.self_attention(layer, x, self._rounds_tokens())
            case "LayerNormalization":
                return tokens.normalise(layer, x)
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
                return ops.slice(x, [start], [start + layer.output.shape[1]], [1], [1])
            case "GlobalAveragePooling1D":
                return ops.reduce_mean(x, np.array([1]))
        raise NotImplementedError(f"The CPU engine has no translation for {kind} layers")

    def _rounds_tokens(self) -> bool:
        """Not in the first block, where rounding ruins the blank patches of a line drawing."""
        return self._is_int8 and self._attentions > 1


def _planes(x: Value) -> Planes:
    return x if isinstance(x, Planes) else Planes(channels_first(x))


def _plain(x: Value) -> Any:
    return channels_last(x.real()) if isinstance(x, Planes) else x
