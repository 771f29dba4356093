"""Exports a run's model, and proves in the format's own runtime that it still gives the same."""

import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flowers.data.samples import Sample
from flowers.data.sources import files
from flowers.errors import FlowersError
from flowers.model import keras_file
from flowers.model.classifier import Classifier
from flowers.model.export_check import Check, check
from flowers.model.formats import FORMATS
from flowers.settings import require_choice
from flowers.system import console, process, storage
from flowers.system.framework import float32_by_default, on_device
from flowers.system.run_files import LABELS
from flowers.system.written import Written

_IMAGES_FOR_INT8, _IMAGES_FOR_FLOAT = 500, 12
"""Rounding may cost a point, which takes many images to see. A float export is right or broken."""


@dataclass(frozen=True)
class Exported:
    path: Path
    beside: list[Path]
    """The files of the class names and of any thresholds."""
    megabytes: float
    check: Check
    figure_name: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        beside = " and ".join(map(str, self.beside))
        lines = [
            f"Wrote {self.path} ({self.megabytes:.1f} MB) and {beside}.",
            f"In its own runtime it takes {self.check.milliseconds:.1f} ms an image, and its log "
            f"probabilities are within {self.check.difference:.4f} of the run's.",
        ]
        if score := self.check.held_out:
            lines.append(
                f"On {console.count(score.images, 'held-out image')}, its {self.figure_name} is "
                f"{score.figure:.1%} against the run's {score.runs_figure:.1%}, and their "
                f"agreement is {score.agreement:.1%}."
            )
        else:
            lines.append("The run's held-out images aren't at hand, so it wasn't scored on them.")
        return "\n".join(lines)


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


def export(
    classifier: Classifier,
    kind: str,
    output: Path,
    *,
    is_int8: bool = False,
    force: bool = False,
    held_out: Callable[[int], Sequence[Sample]],
) -> Exported:
    """`held_out` finds up to so many labelled images to score it on."""
    require_choice("--to", kind, *FORMATS)
    chosen = FORMATS[kind]
    if is_int8 and not chosen.has_int8:
        raise FlowersError(f"--int8 goes only with tflite and onnx. Received: {kind}")
    beside = files_beside(classifier, output)
    missing = {
        path: text
        for path, text in beside.items()
        if not (path.is_file() and path.read_bytes() == text.encode())
    }
    classifier.require_unchanged()
    _require_fitting_name(kind, output)
    _require_free(output, force)
    for path in missing:
        _require_free(path, force)
    chosen.require_available()
    samples = held_out(_IMAGES_FOR_INT8 if is_int8 else _IMAGES_FOR_FLOAT)
    with on_device("cpu"), float32_by_default(), _staging(output) as staged:
        model = keras_file.load(classifier.model_path)
        with process.silenced(), warnings.catch_warnings(action="ignore"):
            if chosen.write:
                chosen.write(model, staged, is_int8)
            else:
                shutil.copyfile(classifier.model_path, staged)
            found = check(classifier, model, chosen.open(staged), samples)
        if fault := found.fault(is_int8):
            remedy = (
                "Export it without --int8."
                if is_int8
                else "Try the package versions in constraints.txt."
            )
            raise FlowersError(f"The {kind} model {fault}, so it wasn't kept. {remedy}")
        size = sum(path.stat().st_size for path in (staged, *staged.rglob("*")) if path.is_file())
    for path, text in missing.items():
        with _staging(path) as staged:
            storage.write_text(staged, text)
    figure_name = classifier.task.figure.replace("_", " ")
    return Exported(output, list(beside), size / 1e6, found, figure_name)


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
