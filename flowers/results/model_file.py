"""model.keras: raw photos in, probabilities out, made only of Keras's own layers."""

import io
import json
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from flowers import cache_folder
from flowers.backbones import Backbone
from flowers.errors import FlowersError
from flowers.framework import load_keras, on_device
from flowers.training.head import Head

Classifier = Callable[[np.ndarray], np.ndarray]
"""From one float32 RGB 0-255 image, with a batch axis, to probabilities."""

_VERSION = 1
"""Raised when the layers change, which retires the cached models."""
_BLANK, _WEIGHTS, _LAYERS = "blank.keras", "model.weights.h5", "config.json"


def resized(images: Any, size: int) -> Any:
    """The decoder's resize, in the graph. It rounds as well, which smooth pictures notice."""
    keras = load_keras()
    layer = keras.layers.Resizing(
        size, size, antialias=True, data_format="channels_last", name="resize"
    )
    return keras.ops.round(layer(images))


def save(backbone: Backbone, head: Head, path: Path, is_pretrained: bool) -> None:
    """Building the backbone takes far longer than copying it, so a pretrained one is cached."""
    blank = _cached_blank(backbone) if is_pretrained else None
    if blank is None:
        _save_blank(backbone, blank := path)
    _put_head(blank, head, path)


def checksums(path: Path) -> dict[str, int]:
    """Of the weights and the layers, for metrics.json. The zip's index holds both."""
    _require_zip(path)
    with zipfile.ZipFile(path) as archive:
        found = {member.filename: member.CRC for member in archive.infolist()}
    return {"model_checksum": found.get(_WEIGHTS, 0), "layers_checksum": found.get(_LAYERS, 0)}


def _cached_blank(backbone: Backbone) -> Path | None:
    key = (backbone.identity, _VERSION, load_keras().__version__)
    try:
        folder = cache_folder.cached_folder(
            "models", backbone.identity.name, key, lambda new: _save_blank(backbone, new / _BLANK)
        )
    except OSError:  # A cache with no room is no reason to lose a trained head.
        return None
    return folder / _BLANK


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
        metadata, layers = (
            json.loads(archive.read(f"{name}.json")) for name in ("metadata", "config")
        )
        weights = io.BytesIO(archive.read(_WEIGHTS))
    metadata["date_saved"] = time.strftime("%Y-%m-%d@%H:%M:%S")
    layers["config"]["layers"][-1]["config"]["units"] = len(head.bias)
    with h5py.File(weights, "r+") as stored:
        variables = stored["layers/dense/vars"]
        for name, values in (("0", head.kernel), ("1", head.bias)):
            del variables[name]
            variables[name] = values.astype(np.float32)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps(metadata))
        archive.writestr(_LAYERS, json.dumps(layers))
        archive.writestr(_WEIGHTS, weights.getbuffer())


def _require_zip(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise FlowersError(f"{path} is missing or damaged. Copy the whole run folder again.")


def load(path: Path) -> Any:
    _require_zip(path)
    return load_keras().saving.load_model(path, compile=False)


def classifier(model: Any) -> Classifier:
    """Calls the model as it stands, which beats compiling it for each size of image."""
    return lambda images: load_keras().ops.convert_to_numpy(model(images))
