"""A backbone in two parts: the frozen layers up to one of them, and those that follow."""

import math

from flowers.backbones.layers import CHANNELS_LAST
from flowers.system.framework import load_keras
from flowers.system.keras_types import Layer, Model, Tensor


class Cut:
    """The upper part is every layer that depends on the output of `last_frozen`.

    That output crosses the cut, and so does anything else that the upper layers take from below,
    such as the pools of earlier blocks.
    """

    def __init__(self, model: Model, last_frozen: str) -> None:
        self._model = model
        self.upper_layers: list[Layer] = []
        start = model.get_layer(last_frozen).output
        dependent = {start.name}
        crossing = {start.name: start}
        for layer in model.layers:
            inputs = load_keras().tree.flatten(layer.input)
            from_below = {tensor.name: tensor for tensor in inputs if tensor.name not in dependent}
            if any(tensor.name in dependent for tensor in inputs):
                crossing.update(from_below)
                dependent.add(layer.output.name)
                self.upper_layers.append(layer)
        self._crossing: list[Tensor] = list(crossing.values())
        self._sizes = [math.prod(tensor.shape[1:]) for tensor in self._crossing]
        self.width = sum(self._sizes)

    def lower(self) -> Model:
        """From images to all that crosses the cut, as (batch, `width`), like any backbone."""
        keras = load_keras()
        flat = [keras.layers.Flatten(**CHANNELS_LAST)(tensor) for tensor in self._crossing]
        return keras.Model(self._model.input, keras.layers.Concatenate()(flat))

    def upper(self) -> Model:
        """From the tensors that cross the cut to the features, through the model's own layers."""
        return load_keras().Model(self._crossing, self._model.output)

    def fed_by_lower(self, upper: Model) -> Model:
        """The upper part, or a copy of it, as a model that takes the lower part's one vector."""
        keras = load_keras()
        flat = keras.Input((self.width,))
        parts, start = [], 0
        for tensor, size in zip(self._crossing, self._sizes, strict=True):
            parts.append(keras.layers.Reshape(tensor.shape[1:])(flat[:, start : start + size]))
            start += size
        return keras.Model(flat, upper(parts))
