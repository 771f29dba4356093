"""Exports a run's model, and proves in the format's own runtime that it still gives the same."""

import warnings
from pathlib import Path

import numpy as np

from flowers import console, storage
from flowers.data import drawing
from flowers.errors import FlowersError
from flowers.framework import on_device
from flowers.results import model_file
from flowers.results.formats import FORMATS
from flowers.results.model_file import Classifier
from flowers.results.run import LABELS, Run

TOLERANCE = 0.25
"""In log probability, where even a saturated output shows an error. Resizes round differently."""
_NEGLIGIBLE = 1e-9
_SAVED_MODEL_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
_PROBE_SIZES = ((299, 299), (500, 375), (160, 240), (900, 1200), (320, 240))


def labels_path(output: Path) -> Path:
    has_own_suffix = output.suffix in {form.suffix for form in FORMATS.values()}
    return output.parent / f"{output.stem if has_own_suffix else output.name}.{LABELS}"


def export(run: Run, kind: str, output: Path, force: bool = False) -> float:
    """Returns the largest difference in log probability from the run's own model."""
    chosen, labels = FORMATS[kind], labels_path(output)
    names = "".join(f"{name}\n" for name in run.classes)
    _require_free(run, kind, output, force)
    if not (labels.is_file() and labels.read_bytes() == names.encode()):
        storage.require_replaceable(labels, force)
    chosen.require_available()
    with on_device("cpu"), storage.atomic(output) as partial:
        own = model_file.classifier(run.model)
        with console.silenced(), warnings.catch_warnings(action="ignore"):
            chosen.write(run, partial)
            difference = _largest_difference(own, chosen.open(partial))
        if not difference <= TOLERANCE:
            raise FlowersError(
                f"The {kind} model disagrees with the run's by {difference:.3f} in log "
                "probability, so it wasn't kept. Try the package versions in constraints.txt."
            )
        if output.is_dir():
            storage.remove(output)
    storage.write_text(labels, names)
    return difference


def _require_free(run: Run, kind: str, output: Path, force: bool) -> None:
    suffix = FORMATS[kind].suffix
    if kind == "keras" and output.suffix != suffix:
        raise FlowersError(f"Keras opens only names that end in {suffix}. Received: {output}")
    if output.is_dir():
        inside = {path.name for path in output.iterdir()}
        if suffix or not output.name or not inside <= _SAVED_MODEL_PARTS:
            raise FlowersError(
                f"{output} is a folder of other things. Try {output / 'model'}{suffix}"
            )
        if not inside:
            return
    elif output.exists() and not suffix:
        raise FlowersError(
            f"{output} is a file, and a SavedModel is a folder. Choose another name."
        )
    storage.require_replaceable(output, force)


def _largest_difference(one: Classifier, other: Classifier) -> float:
    differences = []
    for picture, size in zip(drawing.one_of_each(), _PROBE_SIZES, strict=True):
        images = np.asarray(picture.resize(size), np.float32)[None]
        differences.append(
            np.abs(np.log((one(images) + _NEGLIGIBLE) / (other(images) + _NEGLIGIBLE))).max()
        )
    return float(np.max(differences))
