"""A finished run: its figures, and all that can be done with its model."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flowers.data import inputs
from flowers.data.images.pixels import TrainedPixels
from flowers.data.samples import Sample
from flowers.errors import FlowersError, explained_os_errors
from flowers.model import keras_file
from flowers.model.classifier import Prediction
from flowers.runs import manifest, score_table
from flowers.settings import DataSettings, require_confidence
from flowers.system import console, forks, wording
from flowers.system.keras_types import Model
from flowers.system.run_files import MODEL
from flowers.system.storage import JsonObject, user_path

if TYPE_CHECKING:
    from flowers.model.export import Exported

_READING = [setting.name for setting in fields(DataSettings) if setting.name != "path"]
_ARGUMENTS = {
    **{f"data.{name}": name for name in _READING},
    "data=auto": 'kind="auto"',
    "--labels FILE": "labels=FILE",
    "--min-confidence": "min_confidence",
    "--force": "force=True",
    "--int8": "int8=True",
    "--to": "to",
}


class Run:
    """Threads may share one. It pickles as the path of its folder.

    `reading` takes the settings under `data`, as in `label_key="species"`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.parent if folder.name == MODEL else folder
        self.metrics = manifest.read(self.folder)
        self.classes: list[str] = self.metrics["classes"]
        self.pixels = TrainedPixels.from_json(self.metrics.get("pixels", {}))
        self.classifier = manifest.classifier_of(self.folder, self.metrics)

    def __repr__(self) -> str:
        task, name = self.classifier.task, self.metrics["headline"]
        parts = [self.classifier.identity.name, f"{len(self.classes):,} classes"]
        if name:
            figure = f"{score_table.heading(task)} {self.metrics[name][task.figure]:.1%}"
            parts.append(f"{score_table.title(name)} {figure}")
        return f"<Run {str(self.folder)!r}: {', '.join(parts)}>"

    def _repr_html_(self) -> str:
        return score_table.as_html(repr(self)[1:-1], self.classifier.task, self.metrics)

    def __reduce__(self) -> tuple[type["Run"], tuple[Path]]:
        return Run, (self.classifier.model_path.parent,)

    @property
    def model(self) -> Model:
        """The Keras model, with its backbone frozen: RGB 0-255 of any size in, probabilities out.

        Training it further changes neither the run nor what the other methods give.
        """
        forks.require_not_inherited("keras")
        return self._model

    @cached_property
    def _model(self) -> Model:
        model = keras_file.load(self.classifier.model_path)
        model.get_layer(keras_file.BACKBONE).trainable = False  # Format 1 wasn't saved so.
        return model

    def predict(
        self,
        images: object,
        device: str = "auto",
        value_range: Sequence[float] | None = None,
        *,
        min_confidence: float = 0,
        **reading: object,
    ) -> list[Prediction]:
        """Classify a path (file, folder, glob, any source), array or Pillow image, or a list.

        Arrays are read with the range of values that the run was trained with, unless
        `value_range` gives their (black, white). Below `min_confidence`, `predicted` is None.
        """
        with _called_from_python():
            require_confidence(min_confidence)
            settings = _data_settings({**reading, "value_range": value_range})
            samples = inputs.gather(images, settings, self.pixels)
            return list(self.classifier.predict(samples, device, min_confidence))

    def embed(self, images: object, device: str = "auto", **reading: object) -> np.ndarray:
        """The backbone's features of all that `predict` takes, as float32 (images, width)."""
        with _called_from_python():
            samples = inputs.gather(images, _data_settings(reading), self.pixels)
            return self.classifier.embed(samples, device)

    def evaluate(self, data: object, device: str = "auto", **reading: object) -> JsonObject:
        """The scores on any labelled data that `flowers.train` takes."""
        from flowers.runs.evaluation import evaluate, open_for

        with _called_from_python():
            source = open_for(self, data, _data_settings(reading))
            source.announce()
            return evaluate(self, source, device)

    def export(
        self, to: str, output: str | os.PathLike[str], *, int8: bool = False, force: bool = False
    ) -> "Exported":
        """Write the model as "keras", "savedmodel", "tflite" or "onnx", and check it there."""
        from flowers.model.export import export

        with _called_from_python():
            forks.require_not_inherited("keras")
            path, held_out = user_path(output), self.held_out_samples
            exported = export(
                self.classifier, to, path, is_int8=int8, force=force, held_out=held_out
            )
        console.say(str(exported))
        return exported

    def held_out_samples(self, most: int) -> list[Sample]:
        """At most so many of those that still lie where the run read them."""
        from flowers.runs import held_out

        return held_out.find(self.classifier.model_path.parent, self.metrics, self.pixels, most)


@contextmanager
def _called_from_python() -> Iterator[None]:
    with wording.naming(_ARGUMENTS), explained_os_errors():
        yield


def _data_settings(reading: dict[str, Any]) -> DataSettings:
    for name, value in reading.items():
        if name not in _READING:
            raise FlowersError(f"There is no argument {name}.{console.nearest(name, _READING)}")
        if isinstance(value, tuple | np.ndarray):
            reading[name] = list(value)
        elif isinstance(value, os.PathLike):
            reading[name] = os.fspath(value)
    return DataSettings(**reading)
