"""Feature extraction on a Ray cluster: the same `compute`, on other machines' CPUs or GPUs.

The driver reads the images and writes the cache. Ray runs a lost worker's task again elsewhere.
"""

import functools
import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from flowers import cache_folder
from flowers.backbones import Backbone, open_backbone
from flowers.data.samples import Content, Sample
from flowers.data.views import View
from flowers.errors import FlowersError, UnreadableImage
from flowers.features.cpu import cpu_engine
from flowers.features.devices import choose_engine
from flowers.features.engine import Engine, Row
from flowers.features.extract import compute
from flowers.parallel import batched, reuse_freed_memory
from flowers.settings import ModelSettings
from flowers.storage import user_path

_IMAGES_A_TASK = {"cpu": 16, "gpu": 512}
_LOOPBACK = ("127.", "localhost")


def connect(address: str | None) -> dict[str, float]:
    """Join a cluster, or without an address start Ray on this machine. Returns its resources."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local" or address.startswith(_LOOPBACK):
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system: use only loopback.
    try:
        import ray
    except ModuleNotFoundError as error:
        raise FlowersError(
            'Ray isn\'t installed. In the clone, run: pip install ".[ray]"'
        ) from error
    if not ray.is_initialized():
        from unittest import mock

        # Ray's API server asks for cloud metadata even with statistics and the dashboard off, and
        # has no switch. Nothing here needs it.
        with mock.patch("ray._private.node.Node.start_api_server"):
            try:
                ray.init(address, logging_level=logging.ERROR)
            except (ConnectionError, ValueError) as error:
                raise FlowersError(
                    f"Can't reach a Ray cluster at {address}. Start one with `ray start --head`, "
                    "or check the address."
                ) from error
    return ray.cluster_resources()


@dataclass(frozen=True)
class _Order:
    """What a worker needs to make the engine."""

    model: ModelSettings
    device: str
    cache: str


def cluster_engine(backbone: Backbone, model: ModelSettings, device: str, address: str) -> Engine:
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
    # max_calls=0 keeps a GPU worker, and its compiled model, from one task to the next.
    task = ray.remote(num_cpus=1, num_gpus=int(device == "gpu"), max_calls=0, max_retries=10)
    weights = model.weights and str(user_path(model.weights).absolute())
    order = _Order(replace(model, weights=weights), device, str(cache_folder.cache_root()))
    submit = functools.partial(task(_compute).remote, order)
    return replace(
        cpu_engine(backbone, model.precision),
        **_result(task(_describe).remote(order)),
        hardware=f"{workers} in a Ray cluster",
        elsewhere=functools.partial(_spread, submit, _IMAGES_A_TASK[device], 2 * workers),
    )


def _spread(submit: Any, size: int, in_flight: int, samples: Iterable[Sample]) -> Iterator[Row]:
    pending: deque[Any] = deque()
    for batch in batched(samples, size):
        pending.append(submit([(_read(sample), sample.view) for sample in batch]))
        if len(pending) > in_flight:
            yield from _result(pending.popleft())
    while pending:
        yield from _result(pending.popleft())


def _read(sample: Sample) -> Content | UnreadableImage:
    try:
        return sample.content()
    except UnreadableImage as error:
        return error


def _result(reference: Any) -> Any:
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        cause = str(getattr(error, "cause", error)).strip().partition("\n")[0]
        raise FlowersError(
            f"A task failed on the cluster: {cause} Every node needs the same flowers installed. "
            "What was computed stays in the cache."
        ) from error


@functools.lru_cache(maxsize=1)
def _own_engine(order: _Order) -> Engine:
    reuse_freed_memory()
    os.environ["FLOWERS_CACHE"] = order.cache
    backbone = open_backbone(order.model)
    if order.device == "cpu":
        return cpu_engine(backbone, order.model.precision, cores=1)
    return choose_engine(backbone, order.model.precision, "gpu")


def _describe(order: _Order) -> dict[str, Any]:
    """What decides the cache that the workers' features belong in."""
    engine = _own_engine(order)
    return {name: getattr(engine, name) for name in ("device", "name", "precision", "version")}


def _compute(order: _Order, images: list[tuple[Content | UnreadableImage, View]]) -> list[Row]:
    samples = [
        Sample("", None, functools.partial(_received, content), view=view)
        for content, view in images
    ]
    return list(compute(samples, _own_engine(order)))


def _received(content: Content | UnreadableImage) -> Content:
    if isinstance(content, UnreadableImage):
        raise content
    return content
