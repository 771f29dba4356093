"""model.keras: raw photos in, probabilities out, made only of Keras's own layers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from flowers.backbones.architecture import Backbone, Shape
from flowers.model import head_model, keras_archive
from flowers.system import cache_folder
from flowers.system.framework import load_keras, on_device
from flowers.system.keras_types import Model, Tensor
from flowers.training.head import Head
from flowers.training.tasks import Task

BACKBONE, HEAD = "backbone", "probabilities"
"""The names of those layers."""

Classify = Callable[[np.ndarray], np.ndarray]
"""From float32 RGB 0-255 as (1, height, width, 3) to probabilities as (1, classes)."""

_VERSION = 2
"""Raised when the layers change, which retires the cached templates."""
_TEMPLATE = "template.keras"


def resized(images: Tensor, shape: Shape) -> Tensor:
    """The decoder's resize, in the graph. It rounds as well, which smooth pictures notice."""
    keras = load_keras()
    layer = keras.layers.Resizing(
        *shape, antialias=True, data_format="channels_last", name="resize"
    )
    return keras.ops.round(layer(images))


def save(task: Task, backbone: Backbone, head: Head, path: Path, is_pretrained: bool) -> None:
    """Building a backbone takes far longer than copying it, so a pretrained one is cached."""
    template = _cached_template(backbone) if is_pretrained else None
    if template is None:
        template = path
        _save_template(backbone, template)
    with on_device("cpu"):
        keras_archive.copy_with_head(template, head_model.build(task, head, HEAD), path)


def load(path: Path) -> Model:
    keras_archive.require_zip(path)
    return load_keras().saving.load_model(path, compile=False)


def as_function(model: Model) -> Classify:
    """It calls the model as it stands, which beats compiling it for each size of image."""
    return lambda images: load_keras().ops.convert_to_numpy(model(images))


def _cached_template(backbone: Backbone) -> Path | None:
    def build(folder: Path) -> None:
        _save_template(backbone, folder / _TEMPLATE)

    key = (backbone.identity, _VERSION, load_keras().__version__)
    try:
        return cache_folder.cached_folder("models", backbone.identity.name, key, build) / _TEMPLATE
    except OSError:  # A cache with no room is no reason to lose a trained head.
        return None


def _save_template(backbone: Backbone, path: Path) -> None:
    """The whole model, with a placeholder for its head."""
    keras = load_keras()
    with on_device("cpu"):
        images = keras.Input((None, None, 3), name="images")
        network, features = backbone.build(), keras.Input((backbone.identity.width,))
        network.trainable = False  # A few ordinary steps of `fit` would ruin it.
        head = keras.Model(features, keras.layers.Activation("linear")(features), name=HEAD)
        probabilities = head(network(resized(images, backbone.identity.shape)))
        keras.Model(images, probabilities, name="classifier").save(path)
