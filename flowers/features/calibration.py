"""Fixed int8 ranges for a network, measured on drawn pictures.

No user image takes part, so an image's features never depend on the rest of the data.
"""

from typing import Any

import numpy as np

from flowers.features.calibration_pictures import pictures
from flowers.features.convolutions import Calibration
from flowers.features.graph import Graph
from flowers.features.vino import TRUE_FLOAT32, openvino, ops
from flowers.framework import load_keras

# Early feature maps have this share of the image's side, or more. They have enough positions to
# show each channel's own peak, and need it: their weak channels carry a faint picture's detail.
_EARLY_SHARE = 0.2
_SMALLEST_PEAK = 0.5


def calibrate(model: Any) -> Calibration:
    convolutions = [layer for layer in model.layers if hasattr(layer, "kernel_size")]
    if not convolutions:
        return Calibration()
    graph, axes = Graph(model), np.array([0, 2, 3])
    probes = [ops.reduce_max(graph.planes(layer.output), axes) for layer in convolutions]
    probes += [ops.reduce_mean(graph.planes(layer.input), axes) for layer in convolutions]
    measure = openvino.Core().compile_model(graph.model(*probes), "CPU", TRUE_FLOAT32)
    seen = [measure(picture[None]).to_tuple() for picture in pictures(model.input.shape[1])]
    by_probe = [np.stack(values) for values in zip(*seen, strict=True)]

    peaks, input_means = {}, {}
    for index, layer in enumerate(convolutions):
        peak = np.maximum(by_probe[index].max(axis=0), _SMALLEST_PEAK)
        is_early = layer.output.shape[1] >= _EARLY_SHARE * model.input.shape[1]
        peaks[layer.name] = peak if is_early else np.full_like(peak, peak.max())
        input_means[layer.name] = by_probe[len(convolutions) + index].mean(axis=0)
    return Calibration(peaks, input_means, _halved(model, convolutions[0], input_means))


def _halved(model: Any, first: Any, input_means: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With 8 bits, the first layer's busiest channels draw contours on smooth pictures such as
    X-rays. Only a plain convolution can join their halves again."""
    flatten = load_keras().tree.flatten
    readers = [one for one in model.layers if any(x is first.output for x in flatten(one.input))]
    if [type(reader).__name__ for reader in readers] != ["Conv2D"]:
        return {}
    busiest = np.argsort(-input_means[readers[0].name], kind="stable")
    return {first.name: busiest[: len(busiest) // 2]}
