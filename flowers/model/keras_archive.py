"""The only code that looks inside a .keras file: a zip of layers as JSON and weights as HDF5.

Keras promises to go on reading that layout, but offers no way to edit it, so pyproject.toml bounds
Keras's version. docs/architecture.md says what the editing gains.
"""

import io
import json
import time
import zipfile
from pathlib import Path

import numpy as np

from flowers.errors import FlowersError
from flowers.training.head import Head

CHECKSUM_NAMES = ("model_checksum", "layers_checksum")

_WEIGHTS, _LAYERS, _METADATA = "model.weights.h5", "config.json", "metadata.json"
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


def copy_with_head(template: Path, head: Head, path: Path) -> None:
    """Write the template to `path`, with this head in its last layer, its only outer `Dense`."""
    import h5py

    with zipfile.ZipFile(template) as archive:
        metadata = json.loads(archive.read(_METADATA))
        layers = json.loads(archive.read(_LAYERS))
        weights = io.BytesIO(archive.read(_WEIGHTS))
    metadata["date_saved"] = time.strftime("%Y-%m-%d@%H:%M:%S")
    layers["config"]["layers"][-1]["config"]["units"] = len(head.bias)
    _drop_newer_options(layers)
    with h5py.File(weights, "r+") as stored:
        variables = stored["layers/dense/vars"]
        for name, values in (("0", head.kernel), ("1", head.bias)):
            del variables[name]
            variables[name] = values.astype(np.float32)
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
