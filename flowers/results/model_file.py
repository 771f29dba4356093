"""model.keras: raw photos in, probabilities out, made only of Keras's own layers."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from flowers.backbones import Backbone
from flowers.errors import FlowersError
from flowers.framework import load_keras, on_device
from flowers.training.head import Head


def resized(images: Any, size: int) -> Any:
    """The decoder's resize, in the graph. It rounds as well, which smooth pictures notice."""
    keras = load_keras()
    layer = keras.layers.Resizing(
        size, size, antialias=True, data_format="channels_last", name="resize"
    )
    return keras.ops.round(layer(images))


def save(backbone: Backbone, head: Head, path: Path) -> None:
    keras = load_keras()
    with on_device("cpu"):
        images = keras.Input((None, None, 3), name="images")
        features = backbone.build()(resized(images, backbone.identity.size))
        dense = keras.layers.Dense(len(head.bias), "softmax", name="probabilities")
        model = keras.Model(images, dense(features), name="classifier")
        dense.set_weights([head.kernel, head.bias])
        model.save(path)


def load(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise FlowersError(f"{path} is missing or damaged. Copy the whole run folder again.")
    return load_keras().saving.load_model(path, compile=False)


def classifier(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Calls the model as it stands, which beats compiling it for each size of image."""
    return lambda images: load_keras().ops.convert_to_numpy(model(images))


def load_backbone(path: Path) -> Any:
    return load(path).get_layer("backbone")
