"""Image files with more than 8 bits, whose black and white are decided once for a whole source.

A viewer takes 16 bits to run up to 65,535, and so shows a 10-bit sensor's picture as black.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from flowers.data.images import decode
from flowers.data.images.pixels import TrainedPixels, ValueRange
from flowers.data.samples import Content, Sample, Source
from flowers.errors import UnreadableImage
from flowers.system.parallel import ordered_map

_FILES_PROBED = 32
_NEVER_DEEP = (".jpg", ".jpeg", ".webp", ".gif", ".bmp")
_AS_VIEWERS_SHOW = (0, 65535)


def settle_range(source: Source, chosen: list[float] | None, trained: TrainedPixels | None) -> None:
    """Decide the source's range, for its deep files as well as for any bare pixels.

    `trained` is given if this is data for a run. If that kept no range, files stay as they are.
    """
    kept = trained.value_range if trained else None
    deep: set[int] = set()
    if source.kind != "npy" and (chosen or kept or trained is None):
        deep = _observe(source, is_expected=bool(chosen or kept))
    source.settle_range(chosen, kept)
    value_range = source.value_range
    if (value_range.black, value_range.white) != _AS_VIEWERS_SHOW:
        for index in deep:
            sample = source.samples[index]
            source.samples[index] = replace(sample, read=partial(_scaled, sample.read, value_range))


def _observe(source: Source, is_expected: bool) -> set[int]:
    """Show the range every deep file, and return their indices. Most sources need only a probe."""
    samples = source.samples
    indices = [
        i for i, sample in enumerate(samples) if not sample.name.lower().endswith(_NEVER_DEEP)
    ]
    probed = indices[:: max(1, len(indices) // _FILES_PROBED)]
    if not is_expected and all(_extremes(samples[index]) is None for index in probed):
        return set()
    deep = set()
    found = ordered_map(_extremes, (samples[index] for index in indices), chunk=8)
    for index, extremes in zip(indices, found, strict=True):
        if extremes is not None:
            source.value_range.observe(extremes)
            deep.add(index)
    return deep


def _extremes(sample: Sample) -> np.ndarray | None:
    """The lowest and highest value of a deep file. An unreadable one is reported later."""
    with suppress(UnreadableImage):
        values = decode.deep_values(sample.content())
        if values is not None:
            return np.array([values.min(), values.max()])
    return None


def _scaled(read: Callable[[], Content], value_range: ValueRange) -> Content:
    content = read()
    values = decode.deep_values(content)
    return content if values is None else value_range.to_uint8(values)
