"""Feature extraction on a Ray cluster: the same `compute`, on other machines' CPUs or GPUs.

The driver reads the images and writes the cache.
"""

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

from flowers.backbones import open_backbone
from flowers.backbones.architecture import Backbone
from flowers.data.images.views import View
from flowers.data.samples import Content, Sample
from flowers.engines import gpus
from flowers.engines.choosing import choose_engine, cpu_engine
from flowers.engines.computing import compute
from flowers.engines.engine import Engine
from flowers.engines.ray_connection import connect
from flowers.engines.ray_pool import WorkerPool
from flowers.engines.rows import FeatureRow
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


class _EngineKind(NamedTuple):
    """What decides the cache that an engine's features belong in."""

    name: str
    precision: str
    version: int


def ray_engine(backbone: Backbone, model: ModelSettings, device: str, address: str) -> Engine:
    resources = connect(address)
    import ray

    if device == "gpu" and not resources.get("GPU"):
        raise FlowersError(
            "device=gpu, but the cluster has no GPU. To use its CPUs, use device=auto."
        )
    device = "gpu" if device != "cpu" and resources.get("GPU") else "cpu"
    if device == "cpu":
        gpus.leave_alone()
    workers = int(resources.get(device.upper(), 0))
    if not workers:
        raise FlowersError(f"The Ray cluster at {address} has no CPUs. Add a node to it.")
    if model.weights:
        model = replace(model, weights=str(user_path(model.weights).absolute()))
    settings = _WorkerSettings(model, device, str(cache_folder.cache_root()))
    on_one_device = ray.remote(num_cpus=1, num_gpus=int(device == "gpu"))
    with _explained_failures():
        kind = ray.get(on_one_device(_find_kind).remote(settings))
    new_worker = functools.partial(on_one_device(_Worker).remote, settings, kind)

    def distribute(samples: Iterable[Sample]) -> Iterator[FeatureRow]:
        pool: WorkerPool[list[SentImage], list[FeatureRow]] = WorkerPool(new_worker, workers)
        images = ((_read(sample), sample.view) for sample in samples)
        with _explained_failures():
            for rows in pool.map(batched(images, _IMAGES_A_TASK[device])):
                yield from rows

    return Engine(
        backbone,
        device=device,
        hardware=f"{workers} in a Ray cluster",
        name=kind.name,
        precision=kind.precision,
        version=kind.version,
        start=_never_started,
        remote=distribute,
    )


def _never_started(images: int) -> NoReturn:
    raise AssertionError("Only the workers run this engine's network")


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


class _Worker:
    def __init__(self, settings: _WorkerSettings, kind: _EngineKind) -> None:
        self._settings, self._kind = settings, kind

    def start(self) -> None:
        self._engine = _worker_engine(self._settings)
        if _kind_of(self._engine) != self._kind:
            raise FlowersError(
                f"One node has the engine {self._engine}, and another {self._kind.name}, "
                f"{self._kind.precision}. Try model.precision=float32."
            )

    def run(self, images: list[SentImage]) -> list[FeatureRow]:
        samples = [
            Sample("", None, functools.partial(_received, content), view=view)
            for content, view in images
        ]
        with process.owned():
            return list(compute(samples, self._engine))


def _find_kind(settings: _WorkerSettings) -> _EngineKind:
    return _kind_of(_worker_engine(settings))


def _kind_of(engine: Engine) -> _EngineKind:
    return _EngineKind(engine.name, engine.precision, engine.version)


def _worker_engine(settings: _WorkerSettings) -> Engine:
    os.environ["FLOWERS_CACHE"] = settings.cache
    with process.owned():
        backbone = open_backbone(settings.model)
        if settings.device == "gpu":
            return choose_engine(backbone, settings.model.precision, "gpu")
        gpus.leave_alone()
        return cpu_engine(backbone, settings.model.precision, cores=1)


def _received(content: Content | UnreadableImage) -> Content:
    if isinstance(content, UnreadableImage):
        raise content
    return content
