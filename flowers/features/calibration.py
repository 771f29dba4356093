"""Fixed int8 ranges for a network, measured on drawn pictures.

No user image takes part, so an image's features never depend on the rest of the data.
"""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from flowers.features.convolutions import Calibration
from flowers.features.graph import Graph
from flowers.features.vino import openvino, ops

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
    options = {"INFERENCE_PRECISION_HINT": "f32"}
    measure = openvino.Core().compile_model(graph.model(*probes), "CPU", options)
    seen = [measure(picture[None]).to_tuple() for picture in _pictures(model.input.shape[1])]
    by_probe = [np.stack(values) for values in zip(*seen, strict=True)]

    peaks, input_means = {}, {}
    for index, layer in enumerate(convolutions):
        peak = np.maximum(by_probe[index].max(axis=0), _SMALLEST_PEAK)
        is_early = layer.output.shape[1] >= _EARLY_SHARE * model.input.shape[1]
        peaks[layer.name] = peak if is_early else np.full_like(peak, peak.max())
        input_means[layer.name] = by_probe[len(convolutions) + index].mean(axis=0)
    # With 8 bits, the first layer's busiest channels draw contours on smooth pictures like X-rays.
    busiest = np.argsort(-input_means[convolutions[1].name], kind="stable")
    return Calibration(peaks, input_means, {convolutions[0].name: busiest[: len(busiest) // 2]})


def _pictures(size: int) -> Iterator[np.ndarray]:
    """Overlapping shapes at every scale, which have the statistics of photos, and line art."""
    chance = random.Random(0)
    canvases = [
        _shapes(chance, 2 * size, number, palette)
        for number in (10, 40, 150, 600, 2000, 8000)
        for palette in ("any", "saturated", "grey")
    ]
    canvases += [_lines(chance, 2 * size, number) for number in (8, 50)]
    return (np.asarray(canvas.reduce(2)) for canvas in canvases)


def _colour(chance: random.Random, palette: str) -> tuple[int, ...]:
    if palette == "grey":
        return (int(chance.random() * 256),) * 3
    if palette == "saturated":
        return tuple(255 * round(chance.random()) for _ in range(3))
    return tuple(int(chance.random() * 256) for _ in range(3))


def _shapes(chance: random.Random, size: int, number: int, palette: str) -> Image.Image:
    canvas = Image.new("RGB", (size, size), _colour(chance, palette))
    draw = ImageDraw.Draw(canvas)
    for index in range(number):
        x, y = chance.uniform(0, size), chance.uniform(0, size)
        radius = min(size / 2, 4 / chance.uniform(1e-4, 1) ** 0.7)
        dx, dy = radius * chance.uniform(0.5, 2), radius * chance.uniform(0.5, 2)
        if index % 3 == 2:
            corners = [(chance.gauss(x, 2 * dx), chance.gauss(y, 2 * dy)) for _ in range(3)]
            draw.polygon(corners, _colour(chance, palette))
        else:
            shape = draw.rectangle if index % 3 else draw.ellipse
            shape((x - dx, y - dy, x + dx, y + dy), _colour(chance, palette))
    return canvas


def _lines(chance: random.Random, size: int, number: int) -> Image.Image:
    canvas = Image.new("RGB", (size, size), "white")
    draw = ImageDraw.Draw(canvas)
    for _ in range(number):
        x, y = chance.uniform(0, size), chance.uniform(0, size)
        end = chance.gauss(x, size / 4), chance.gauss(y, size / 4)
        draw.line([(x, y), end], "black", width=round(chance.uniform(1, 7)))
    return canvas
