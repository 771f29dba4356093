"""A backbone in two parts: the frozen layers up to one of them, and those that follow."""

import math
from typing import Any

from flowers.backbones.layers import CHANNELS_LAST, Tensor
from flowers.framework import load_keras


class Cut:
    def __init__(self, model: Any, last_frozen: str) -> None:
        self._model = model
        start = model.get_layer(last_frozen).output
        above, crossing = {start.name}, {start.name: start}
        self.upper_layers = []
        for layer in model.layers:
            inputs = load_keras().tree.flatten(layer.input)
            if any(tensor.name in above for tensor in inputs):
                crossing |= {tensor.name: tensor for tensor in inputs if tensor.name not in above}
                above.add(layer.output.name)
                self.upper_layers.append(layer)
        self._crossing: list[Tensor] = list(crossing.values())
        self._sizes = [math.prod(tensor.shape[1:]) for tensor in self._crossing]
        self.width = sum(self._sizes)

    def lower(self) -> Any:
        """From images to all that the upper part needs, as one vector, like any backbone."""
        keras = load_keras()
        flat = [keras.layers.Flatten(**CHANNELS_LAST)(tensor) for tensor in self._crossing]
        return keras.Model(self._model.input, keras.layers.Concatenate()(flat))

    def upper(self) -> Any:
        """From that vector to the features, through the model's own layers."""
        keras = load_keras()
        flat, parts, start = keras.Input((self.width,)), [], 0
        for tensor, size in zip(self._crossing, self._sizes, strict=True):
            parts.append(keras.layers.Reshape(tensor.shape[1:])(flat[:, start : start + size]))
            start += size
        return keras.Model(flat, keras.Model(self._crossing, self._model.output)(parts))
