"""model.keras: raw photos in, probabilities out, made only of Keras's own layers."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from flowers import storage
from flowers.backbones import Backbone
from flowers.errors import FlowersError
from flowers.framework import load_keras, on_device
from flowers.training.head import Head

_VERSION = 1
"""Raised when the layers change, which retires the cached models."""
_BLANK = "blank.keras"


def resized(images: Any, size: int) -> Any:
    """The decoder's resize, in the graph. It rounds as well, which smooth pictures notice."""
    keras = load_keras()
    layer = keras.layers.Resizing(
        size, size, antialias=True, data_format="channels_last", name="resize"
    )
    return keras.ops.round(layer(images))


def save(backbone: Backbone, head: Head, path: Path, is_pretrained: bool) -> None:
    """Building the backbone takes far longer than copying it, so a pretrained one is cached."""
    if is_pretrained:
        key = (backbone.identity, _VERSION, load_keras().__version__)
        folder = storage.cached_folder(
            "models", backbone.identity.name, key, lambda new: _save_blank(backbone, new / _BLANK)
        )
        _put_head(folder / _BLANK, head, path)
    else:
        _save_blank(backbone, path)
        _put_head(path, head, path)


def _save_blank(backbone: Backbone, path: Path) -> None:
    keras = load_keras()
    with on_device("cpu"):
        images = keras.Input((None, None, 3), name="images")
        features = backbone.build()(resized(images, backbone.identity.size))
        probabilities = keras.layers.Dense(2, "softmax", name="probabilities")(features)
        keras.Model(images, probabilities, name="classifier").save(path)


def _put_head(blank: Path, head: Head, path: Path) -> None:
    """A .keras file is a zip of the layers as JSON and their weights as HDF5."""
    import h5py

    with zipfile.ZipFile(blank) as archive:
        metadata, layers = archive.read("metadata.json"), json.loads(archive.read("config.json"))
        weights = io.BytesIO(archive.read("model.weights.h5"))
    layers["config"]["layers"][-1]["config"]["units"] = len(head.bias)
    with h5py.File(weights, "r+") as stored:
        variables = stored["layers/dense/vars"]
        for name, values in (("0", head.kernel), ("1", head.bias)):
            del variables[name]
            variables[name] = values.astype(np.float32)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", metadata)
        archive.writestr("config.json", json.dumps(layers))
        archive.writestr("model.weights.h5", weights.getbuffer())


def load(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise FlowersError(f"{path} is missing or damaged. Copy the whole run folder again.")
    return load_keras().saving.load_model(path, compile=False)


def classifier(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Calls the model as it stands, which beats compiling it for each size of image."""
    return lambda images: load_keras().ops.convert_to_numpy(model(images))


def load_backbone(path: Path) -> Any:
    return load(path).get_layer("backbone")
