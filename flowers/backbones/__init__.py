"""Pretrained networks, one module each.

A module has `SIZE`, `WIDTHS` (by `model.features`), `WEIGHTS` and `build(tensors, features)`,
which returns a Keras model from RGB 0-255 at `SIZE` to one vector of features.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flowers.backbones import weights
from flowers.settings import ModelSettings, require_choice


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


def open_backbone(settings: ModelSettings) -> Backbone:
    """Fetch and verify the weights, without building anything yet."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "weights"]
    require_choice("model", settings.name, *names)
    module = importlib.import_module(f"{__name__}.{settings.name}")
    path, sha256 = weights.locate(module.WEIGHTS, settings.weights)
    width = module.WIDTHS[settings.features]
    return Backbone(
        Identity(settings.name, settings.features, sha256, module.SIZE, width),
        lambda: module.build(weights.Tensors(path), settings.features),
    )
