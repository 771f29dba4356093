"""What the modules of the networks share."""

import numpy as np

from flowers.backbones.weights import Tensors
from flowers.system.keras_types import Layer, Model, Tensor

# Stated on each layer, because ~/.keras/keras.json can change the default.
CHANNELS_LAST = {"data_format": "channels_last"}
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])


def apply(layer: Layer, *inputs: Tensor, weights: list[np.ndarray]) -> Tensor:
    """Call a new layer, and give it its pretrained weights."""
    output = layer(*inputs)
    layer.set_weights([np.ascontiguousarray(weight, np.float32) for weight in weights])
    return output


def layers_by_path(model: Model, prefix: str = "") -> dict[str, Layer]:
    """In order, with those of any model inside it as `INNER/NAME`."""
    found = {}
    for layer in model.layers:
        if hasattr(layer, "layers"):
            found.update(layers_by_path(layer, f"{prefix}{layer.name}/"))
        else:
            found[prefix + layer.name] = layer
    return found


def folded_batch_norm(
    tensors: Tensors, norm: str, kernel: np.ndarray, epsilon: float
) -> list[np.ndarray]:
    """The kernel and bias of one convolution that does the work of a convolution and a batch norm.

    `norm` names PyTorch's batch norm, and `kernel` is PyTorch's (filters, inputs, height, width).
    The result is in Keras's order, (height, width, inputs, filters).
    """
    gamma, beta, mean, variance = (
        tensors.take(f"{norm}.{part}", len(kernel))
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gamma / np.sqrt(variance + epsilon)
    return [kernel.transpose(2, 3, 1, 0) * scale, beta - mean * scale]
