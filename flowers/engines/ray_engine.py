"""Feature extraction on a Ray cluster: the same `compute`, on other machines' CPUs or GPUs.

The driver reads the images and writes the cache. Ray runs a lost worker's task again elsewhere.
"""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NoReturn

from flowers.backbones import open_backbone
from flowers.backbones.architecture import Backbone
from flowers.data.images.views import View
from flowers.data.samples import Content, Sample
from flowers.engines.choosing import choose_engine, cpu_engine
from flowers.engines.computing import compute
from flowers.engines.engine import Engine
from flowers.engines.ray_connection import connect
from flowers.engines.rows import Row
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import ModelSettings
from flowers.system import cache_folder, process
from flowers.system.parallel import batched
from flowers.system.storage import user_path

_IMAGES_A_TASK = {"cpu": 16, "gpu": 512}

SentImage = tuple[Content | UnreadableImage, View]


@dataclass(frozen=True)
class _WorkerSettings:
    """What a worker needs to make its engine."""

    model: ModelSettings
    device: str
    cache: str


def ray_engine(backbone: Backbone, model: ModelSettings, device: str, address: str) -> Engine:
    resources = connect(address)
    import ray

    if device == "gpu" and not resources.get("GPU"):
        raise FlowersError(
            "device=gpu, but the cluster has no GPU. To use its CPUs, use device=auto."
        )
    device = "gpu" if device != "cpu" and resources.get("GPU") else "cpu"
    workers = int(resources.get(device.upper(), 0))
    if not workers:
        raise FlowersError(f"The Ray cluster at {address} has no CPUs. Add a node to it.")
    if model.weights:
        model = replace(model, weights=str(user_path(model.weights).absolute()))
    settings = _WorkerSettings(model, device, str(cache_folder.cache_root()))
    # max_calls=0 keeps a GPU worker, and its compiled model, from one task to the next.
    task = ray.remote(num_cpus=1, num_gpus=int(device == "gpu"), max_calls=0, max_retries=10)
    with _explained_failures():
        name, precision, version = ray.get(task(_describe_engine).remote(settings))
    submit = functools.partial(task(_compute).remote, settings)
    return Engine(
        backbone,
        device=device,
        hardware=f"{workers} in a Ray cluster",
        name=name,
        precision=precision,
        version=version,
        start=_never_started,
        remote=functools.partial(_distribute, submit, _IMAGES_A_TASK[device], 2 * workers),
    )


def _never_started() -> NoReturn:
    raise AssertionError("Only the workers run this engine's network")


def _distribute(
    submit: Callable[[list[SentImage]], object],
    images_a_task: int,
    most_tasks: int,
    samples: Iterable[Sample],
) -> Iterator[Row]:
    import ray

    pending: deque[object] = deque()
    with _explained_failures():
        for batch in batched(samples, images_a_task):
            pending.append(submit([(_read(sample), sample.view) for sample in batch]))
            if len(pending) > most_tasks:
                yield from ray.get(pending.popleft())
        while pending:
            yield from ray.get(pending.popleft())


def _read(sample: Sample) -> Content | UnreadableImage:
    try:
        return sample.content()
    except UnreadableImage as error:
        return error


@contextmanager
def _explained_failures() -> Iterator[None]:
    import ray

    try:
        yield
    except ray.exceptions.RayError as error:
        cause = str(getattr(error, "cause", error)).strip().partition("\n")[0]
        raise FlowersError(
            f"A task failed on the cluster: {cause} Every node needs the same flowers installed. "
            "What was computed stays in the cache."
        ) from error


# The rest runs in Ray's worker processes.


@functools.lru_cache(maxsize=1)
def _worker_engine(settings: _WorkerSettings) -> Engine:
    os.environ["FLOWERS_CACHE"] = settings.cache
    backbone = open_backbone(settings.model)
    if settings.device == "cpu":
        return cpu_engine(backbone, settings.model.precision, cores=1)
    return choose_engine(backbone, settings.model.precision, "gpu")


def _describe_engine(settings: _WorkerSettings) -> tuple[str, str, int]:
    """Its name, precision and version, which decide the cache that its features belong in."""
    with process.owned():
        engine = _worker_engine(settings)
    return engine.name, engine.precision, engine.version


def _compute(settings: _WorkerSettings, images: list[SentImage]) -> list[Row]:
    samples = [
        Sample("", None, functools.partial(_received, content), view=view)
        for content, view in images
    ]
    with process.owned():
        return list(compute(samples, _worker_engine(settings)))


def _received(content: Content | UnreadableImage) -> Content:
    if isinstance(content, UnreadableImage):
        raise content
    return content
