"""Exports a run's model, and proves in the format's own runtime that it still gives the same."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from flowers.data.images import drawing
from flowers.data.sources import files
from flowers.errors import FlowersError
from flowers.model import keras_file
from flowers.model.classifier import Classifier
from flowers.model.formats import FORMATS
from flowers.model.keras_file import Classify
from flowers.system import process, storage
from flowers.system.framework import on_device
from flowers.system.run_files import LABELS
from flowers.system.written import Written

TOLERANCE = 0.25
"""In log probability, where even a saturated output shows an error. Resizes round differently."""
_NEGLIGIBLE = 1e-9
_PROBE_SIZES = ((299, 299), (500, 375), (160, 240), (900, 1200), (320, 240))


def files_beside(classifier: Classifier, output: Path) -> dict[Path, str]:
    """The class names, and any thresholds: one a line, in the order of the model's outputs."""
    has_own_suffix = output.suffix in {form.suffix for form in FORMATS.values()}
    stem = output.stem if has_own_suffix else output.name
    lists: dict[str, Iterable[object]] = {LABELS: classifier.classes}
    if classifier.task.thresholds is not None:
        lists["thresholds.txt"] = classifier.task.thresholds.tolist()
    return {
        output.parent / f"{stem}.{name}": "".join(f"{item}\n" for item in items)
        for name, items in lists.items()
    }


def export(classifier: Classifier, kind: str, output: Path, force: bool = False) -> float:
    """Returns the largest difference in log probability from the run's own model."""
    chosen = FORMATS[kind]
    missing = {
        path: text
        for path, text in files_beside(classifier, output).items()
        if not (path.is_file() and path.read_bytes() == text.encode())
    }
    classifier.require_unchanged()
    _require_fitting_name(kind, output)
    _require_free(output, force)
    for path in missing:
        _require_free(path, force)
    chosen.require_available()
    with on_device("cpu"), _staging(output) as staged:
        own = keras_file.as_function(classifier.keras_model)
        with process.silenced(), warnings.catch_warnings(action="ignore"):
            chosen.write(classifier, staged)
            difference = _largest_difference(own, chosen.open(staged))
        if not difference <= TOLERANCE:
            raise FlowersError(
                f"The {kind} model disagrees with the run's by {difference:.3f} in log "
                "probability, so it wasn't kept. Try the package versions in constraints.txt."
            )
    for path, text in missing.items():
        with _staging(path) as staged:
            storage.write_text(staged, text)
    return difference


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """A path to write to. If all goes well, that takes the place of an earlier export."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Written(path.parent, path.name).publish(Path(scratch))


def _require_fitting_name(kind: str, output: Path) -> None:
    suffix = FORMATS[kind].suffix
    if kind == "keras" and output.suffix != suffix:
        raise FlowersError(f"Keras opens only names that end in {suffix}. Received: {output}")
    if output.is_dir() and (suffix or output.name in ("", "..")):
        raise FlowersError(f"{output} is a folder. Try {output / 'model'}{suffix}")
    if output.is_file() and not suffix:
        raise FlowersError(
            f"{output} is a file, and a SavedModel is a folder. Choose another name."
        )


def _require_free(path: Path, force: bool) -> None:
    in_the_way = [path / name for name in files.walk(path)] if path.is_dir() else [path]
    Written(path.parent, path.name).require_only_own(in_the_way)
    if in_the_way:
        storage.require_replaceable(path, force)


def _largest_difference(one: Classify, other: Classify) -> float:
    differences = []
    for picture, size in zip(drawing.one_of_each(), _PROBE_SIZES, strict=True):
        images = np.asarray(picture.resize(size), np.float32)[None]
        ratios = (one(images) + _NEGLIGIBLE) / (other(images) + _NEGLIGIBLE)
        differences.append(np.abs(np.log(ratios)).max())
    return float(np.max(differences))
