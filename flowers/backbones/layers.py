"""What the modules of the networks share."""

from typing import Any

import numpy as np

Tensor = Any
# Stated on each layer, because ~/.keras/keras.json can change the default.
CHANNELS_LAST = {"data_format": "channels_last"}


def apply(layer: Any, *inputs: Tensor, weights: list[np.ndarray]) -> Tensor:
    """Call a new layer, and give it its pretrained weights."""
    output = layer(*inputs)
    layer.set_weights([np.ascontiguousarray(weight, np.float32) for weight in weights])
    return output
