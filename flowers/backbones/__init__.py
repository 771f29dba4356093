"""Pretrained networks. Each has a module here, and a YAML file of the same name in conf/model/.

A module has:

    SIZE, TUNING_SIZE   the side of an image, and of the smaller crops that fine-tuning trains on
    WIDTHS              the number of features, by `model.features`. The final pool's come last
    BLOCK_INPUTS        for each block from the bottom up, the name of the layer that feeds it
    WEIGHTS             where its weights are
    build(tensors, features, size)   a Keras model from RGB 0-255 to one vector of features
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from flowers.backbones import weights
from flowers.errors import FlowersError
from flowers.settings import ModelSettings


@dataclass(frozen=True)
class Identity:
    """All that decides a backbone's output. A run stores it, and cache keys include it."""

    name: str
    features: str
    weights_sha256: str
    size: int
    width: int


@dataclass(frozen=True)
class Backbone:
    identity: Identity
    build: Callable[[], Any]
    """Makes a new float32 Keras model. That is slow, and a warm engine doesn't need it."""


def network_module(name: str) -> Any:
    path = f"{__name__}.{name}"
    module = importlib.import_module(path) if name.isidentifier() and find_spec(path) else None
    if not hasattr(module, "WEIGHTS"):
        raise FlowersError(f"There is no model {name}. `flowers train --help` lists them.")
    return module


def open_backbone(settings: ModelSettings, size: int | None = None) -> Backbone:
    """Fetch and verify the weights, without building anything yet."""
    module = network_module(settings.name)
    path, sha256 = weights.locate(module.WEIGHTS, settings.weights)
    # With "auto", the head chooses among the features of all blocks.
    features = "all_blocks" if settings.features == "auto" else settings.features
    size, width = size or module.SIZE, module.WIDTHS[features]
    return Backbone(
        Identity(settings.name, features, sha256, size, width),
        lambda: module.build(weights.Tensors(path), features, size),
    )


def final_width_to_choose(settings: ModelSettings) -> int | None:
    """The number of features in the final pool, if the head is to choose among the features."""
    is_auto = settings.features == "auto"
    return network_module(settings.name).WIDTHS["final_pool"] if is_auto else None
