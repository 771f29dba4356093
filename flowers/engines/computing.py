"""Decodes samples and feeds them to an engine, on threads."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from flowers.backbones.architecture import Identity
from flowers.data.images.decode import decode
from flowers.data.samples import Sample
from flowers.engines.engine import Engine, Network
from flowers.engines.rows import FeatureRow, new_row, set_features
from flowers.errors import UnreadableImage
from flowers.system.parallel import batched, ordered_map


@dataclass(frozen=True, slots=True)
class _Decoded:
    pixels: np.ndarray
    row: np.ndarray


def compute(samples: Sequence[Sample], engine: Engine) -> Iterator[FeatureRow]:
    """A row for each sample, in order."""
    if engine.remote:
        yield from engine.remote(samples)
        return
    decoded = ordered_map(partial(_decode, engine.backbone.identity), samples, chunk=4)
    for first in decoded:  # The engine starts only once there is a readable image.
        if isinstance(first, _Decoded):
            break
        yield first
    else:
        return
    infer = partial(_infer, engine.start(len(samples)))
    batches = batched(chain([first], decoded), engine.batch_size)
    yield from infer(next(batches))  # Alone, as a first call creates the engine's kernels.
    for rows in ordered_map(infer, batches, engine.threads):
        yield from rows


def seconds_an_image(engine: Engine) -> float:
    """The network's time for one image among many, once it is warm."""
    picture = np.full((*engine.backbone.identity.shape, 3), 128, np.uint8)
    batches = [[picture] * engine.batch_size] * (2 * engine.threads)
    network = engine.start(len(batches) * engine.batch_size)
    network(batches[0])
    list(ordered_map(network, batches[: engine.threads], engine.threads))
    began = time.perf_counter()
    list(ordered_map(network, batches, engine.threads))
    return (time.perf_counter() - began) / (len(batches) * engine.batch_size)


def _decode(identity: Identity, sample: Sample) -> _Decoded | UnreadableImage:
    try:
        pixels = decode(sample.content(), identity.shape, sample.view)
    except UnreadableImage as error:
        return error.with_traceback(None)
    return _Decoded(pixels, new_row(pixels, identity.width))


def _infer(network: Network, batch: list[_Decoded | UnreadableImage]) -> list[FeatureRow]:
    readable = [image for image in batch if isinstance(image, _Decoded)]
    if readable:
        outputs = network([image.pixels for image in readable])
        for image, features in zip(readable, outputs, strict=True):
            set_features(image.row, features)
    return [image.row if isinstance(image, _Decoded) else image for image in batch]
