"""Fixed int8 ranges for a network, measured on drawn pictures.

No user image takes part, so an image's features never depend on the rest of the data.
"""

import numpy as np

from flowers.engines.openvino.convolutions import Ranges
from flowers.engines.openvino.drawn_pictures import pictures
from flowers.engines.openvino.runtime import TRUE_FLOAT32, openvino, ops
from flowers.engines.openvino.translator import Translation
from flowers.system.framework import load_keras
from flowers.system.keras_types import Layer, Model

# Early feature maps have this share of the image's side, or more. They have enough positions to
# show each channel's own peak, and need it: their weak channels carry a faint picture's detail.
_EARLY_SHARE = 0.2
_SMALLEST_PEAK = 0.5
_ALL_BUT_CHANNELS = np.array([0, 2, 3])


def measure_ranges(model: Model) -> Ranges:
    convolutions = [layer for layer in model.layers if hasattr(layer, "kernel_size")]
    if not convolutions:
        return Ranges()
    seen_peaks, seen_means = _observe(model, convolutions)
    peaks, input_means = {}, {}
    for layer, own_peaks, own_means in zip(convolutions, seen_peaks, seen_means, strict=True):
        peak = np.maximum(own_peaks.max(axis=0), _SMALLEST_PEAK)
        is_early = layer.output.shape[1] >= _EARLY_SHARE * model.input_shape[1]
        peaks[layer.name] = peak if is_early else np.full_like(peak, peak.max())
        input_means[layer.name] = own_means.mean(axis=0)
    return Ranges(peaks, input_means, _channels_to_split(model, convolutions[0], input_means))


def _observe(model: Model, layers: list[Layer]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each layer, its largest outputs and its mean inputs, as (pictures, channels)."""
    translation = Translation(model)
    outputs = [translation.as_channels_first(layer.output) for layer in layers]
    inputs = [translation.as_channels_first(layer.input) for layer in layers]
    probes = [ops.reduce_max(node, _ALL_BUT_CHANNELS) for node in outputs]
    probes += [ops.reduce_mean(node, _ALL_BUT_CHANNELS) for node in inputs]
    measure = openvino.Core().compile_model(translation.graph(probes), "CPU", TRUE_FLOAT32)
    by_picture = [
        measure(picture[None]).to_tuple() for picture in pictures(*model.input_shape[1:3])
    ]
    by_probe = [np.stack(values) for values in zip(*by_picture, strict=True)]
    return by_probe[: len(layers)], by_probe[len(layers) :]


def _channels_to_split(
    model: Model, first: Layer, input_means: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The busier half of the first convolution's channels.

    With 8 bits, they draw contours on smooth pictures such as X-rays. Only a plain convolution
    can join their halves again, so they are split only where one follows.
    """
    flatten = load_keras().tree.flatten
    following = [
        layer
        for layer in model.layers
        if any(tensor is first.output for tensor in flatten(layer.input))
    ]
    kinds = [type(layer).__name__ for layer in (first, *following)]
    if kinds != ["Conv2D", "Conv2D"] or first.activation.__name__ != "relu":
        return {}
    busiest = np.argsort(-input_means[following[0].name], kind="stable")
    return {first.name: busiest[: len(busiest) // 2]}
