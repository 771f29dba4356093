"""The only code that looks inside a .keras file: a zip of layers as JSON and weights as HDF5.

Keras promises to go on reading that layout, but offers no way to edit it, so pyproject.toml bounds
Keras's version. docs/architecture.md says what the editing gains.
"""

import io
import json
import time
import zipfile
from pathlib import Path

from flowers.errors import FlowersError
from flowers.system.keras_types import Model

CHECKSUM_NAMES = ("model_checksum", "layers_checksum")

_WEIGHTS, _LAYERS, _METADATA = "model.weights.h5", "config.json", "metadata.json"
_HEADS_LAYERS = "layers/functional_1/layers"
_NEWER_OPTIONS = (
    "quantization_config",
    "input_axes",
    "output_axes",
    "use_gate",
    "sliding_window",
    "optional",
)
"""Keras 3.12 refuses a file that has these, even if they are off."""


def require_zip(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise FlowersError(f"{path} is missing or damaged. Copy the whole run folder again.")


def checksums(path: Path) -> dict[str, int]:
    """Of the weights and the layers, by their names in metrics.json. The zip's index holds both."""
    require_zip(path)
    with zipfile.ZipFile(path) as archive:
        crcs = {member.filename: member.CRC for member in archive.infolist()}
    return dict(zip(CHECKSUM_NAMES, (crcs.get(_WEIGHTS, 0), crcs.get(_LAYERS, 0)), strict=True))


def copy_with_head(template: Path, head: Model, path: Path) -> None:
    """Write the template to `path`, with this model as its last layer, its second inner model."""
    import h5py

    with zipfile.ZipFile(template) as archive:
        metadata = json.loads(archive.read(_METADATA))
        layers = json.loads(archive.read(_LAYERS))
        weights = io.BytesIO(archive.read(_WEIGHTS))
    head.save(path)
    with zipfile.ZipFile(path) as archive:
        layers["config"]["layers"][-1]["config"] = json.loads(archive.read(_LAYERS))["config"]
        head_weights = io.BytesIO(archive.read(_WEIGHTS))
    metadata["date_saved"] = time.strftime("%Y-%m-%d@%H:%M:%S")
    _drop_newer_options(layers)
    with h5py.File(weights, "r+") as stored, h5py.File(head_weights) as new:
        del stored[_HEADS_LAYERS]
        new.copy("layers", stored, _HEADS_LAYERS)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(_METADATA, json.dumps(metadata))
        archive.writestr(_LAYERS, json.dumps(layers))
        archive.writestr(_WEIGHTS, weights.getbuffer())


def _drop_newer_options(config: object) -> None:
    if isinstance(config, dict):
        for option in _NEWER_OPTIONS:
            if option in config and not config[option]:
                del config[option]
        config = list(config.values())
    if isinstance(config, list):
        for part in config:
            _drop_newer_options(part)
