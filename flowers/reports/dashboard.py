"""TensorBoard's event files, written without TensorFlow."""

import time
from pathlib import Path

import numpy as np
from PIL import Image

from flowers.data.samples import NO_LABEL, TRAIN, VALIDATION
from flowers.data.sources.tfrecord import framing
from flowers.reports import pictures, projector
from flowers.runs.outcome import Outcome
from flowers.settings import Settings
from flowers.system import console, run_files, urls
from flowers.system.storage import JsonObject
from flowers.training.experiment import Scored
from flowers.training.tasks import Score, Task, in_words
from flowers.training.trainer import Epoch

History = dict[str, list[Score]]
"""By split, a score for each epoch."""

_MISTAKES_SHOWN, _MISTAKES_A_ROW = 24, 6
_MOST_PR_CURVES, _PR_THRESHOLDS = 50, 101


class Dashboard:
    """Shows training as it goes."""

    def __init__(self, folder: Path, task: Task) -> None:
        self._figure = task.figure
        self.history: History = {}
        self._run, self._folder = folder.absolute(), folder / run_files.TENSORBOARD
        self._events = self._folder / run_files.EVENTS_PATTERN.replace("*", str(int(time.time())))

    def files(self) -> list[Path]:
        """All that it may write."""
        return [self._events, *(self._folder / name for name in run_files.PROJECTOR)]

    def begin(self, settings: Settings) -> None:
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        self._folder.mkdir(exist_ok=True)
        self._write(file_version="brain.Event:2")
        self._write(hparams_pb(_columns(settings), trial_id="/".join(self._run.parts[-2:])))

    def add_epoch(self, epoch: Epoch) -> None:
        scores = {TRAIN: epoch.train}
        if epoch.validation:
            scores[VALIDATION] = epoch.validation
        for split, score in scores.items():  # First, since the report needs it whatever follows.
            self.history.setdefault(split, []).append(score)
        for split, score in scores.items():
            self._add(f"{self._figure}/{split}", epoch.number, simple_value=score.value)
            self._add(f"loss/{split}", epoch.number, simple_value=score.loss)

    def add_outcome(self, outcome: Outcome, metrics: JsonObject) -> None:
        step, classes = outcome.fitted.epoch, outcome.data.selection.classes
        for split in outcome.scored:
            figure = metrics[split][self._figure]
            self._add(f"result/{split}_{self._figure}", step, simple_value=figure)
        name = outcome.shown
        if name:
            if outcome.confusion is not None:
                picture = pictures.confusion_picture(outcome.confusion, classes)
                self._add_image(f"{name}/confusion_matrix", step, picture)
            self._add_pr_curves(name, step, outcome.scored[name], classes)
            if not outcome.is_trial:
                self._add_image(f"{name}/mistakes", step, _mistakes_picture(outcome))
        if not outcome.is_trial:
            projector.write(self._folder, outcome.data)

    def _add_pr_curves(self, name: str, step: int, scored: Scored, classes: list[str]) -> None:
        """For the classes with the most mistakes, if there are too many for all."""
        from tensorboard.plugins.pr_curve.metadata import create_summary_metadata

        mistakes = scored.task.class_sizes(scored.mistakes().labels, len(classes))
        targets = scored.task.targets(scored.labels, len(classes))
        for index in np.argsort(-mistakes, kind="stable")[:_MOST_PR_CURVES]:
            curve = _pr_curve(scored.probabilities[:, index], targets[:, index] > 0)
            shape = {"dim": [{"size": size} for size in curve.shape]}
            self._add(
                f"{name}_pr/{console.one_line(classes[index])}",
                step,
                tensor={
                    "dtype": "DT_FLOAT",
                    "tensor_shape": shape,
                    "tensor_content": curve.tobytes(),
                },
                metadata=create_summary_metadata(None, None, _PR_THRESHOLDS),
            )

    def _add_image(self, tag: str, step: int, image: Image.Image) -> None:
        size = {"height": image.height, "width": image.width, "colorspace": 3}
        self._add(tag, step, image={**size, "encoded_image_string": pictures.encoded(image)})

    def _add(self, tag: str, step: int, **value: object) -> None:
        self._write({"value": [{"tag": tag, **value}]}, step=step)

    def _write(self, summary: object = None, **fields: object) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), summary=summary, **fields)
        with self._events.open("ab") as file:
            file.write(framing.frame(event.SerializeToString()))


def _columns(settings: Settings) -> dict[str, float | str]:
    """HParams drops a column unless every run has it, with one type, and never None or a list."""
    columns: dict[str, float | str] = {}
    for name, value in settings.flat().items():
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        can_be_none = name in ("split.folds", "data.limit", "model.size")
        if is_number and not can_be_none:
            columns[name] = value  # type: ignore[assignment]
        else:
            columns[name] = (
                "" if value is None else console.one_line(urls.without_secrets(str(value)))
            )
    return columns


def _pr_curve(probabilities: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """The plugin's rows: true and false positives, true and false negatives, precision, recall."""
    buckets = (probabilities * (_PR_THRESHOLDS - 1)).astype(int)

    def at_or_above_each_threshold(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(buckets[chosen], minlength=_PR_THRESHOLDS)[::-1].cumsum()[::-1]

    true_positives = at_or_above_each_threshold(is_positive)
    false_positives = at_or_above_each_threshold(~is_positive)
    true_negatives = false_positives[0] - false_positives
    false_negatives = true_positives[0] - true_positives
    precision = true_positives / np.maximum(true_positives + false_positives, 1)
    recall = true_positives / max(true_positives[0], 1)
    rows = [true_positives, false_positives, true_negatives, false_negatives, precision, recall]
    return np.array(rows, "<f4")


def _mistakes_picture(outcome: Outcome) -> Image.Image:
    selection, mistakes = outcome.data.selection, outcome.mistakes(_MISTAKES_SHOWN)
    if mistakes is None or not len(mistakes.rows):
        return pictures.captioned(
            Image.new("RGB", (pictures.THUMBNAIL_SIDE, 8), "white"), "No mistakes"
        )
    tiles = [
        pictures.captioned(
            pictures.thumbnail(selection.entries[row].sample),
            f"is {in_words(mistakes.task, label, selection.classes) or NO_LABEL}",
            f"{confidence:.0%} {in_words(mistakes.task, predicted, selection.classes) or NO_LABEL}",
        )
        for row, label, predicted, confidence in zip(
            mistakes.rows, mistakes.labels, mistakes.predicted, mistakes.confidence, strict=True
        )
    ]
    return pictures.sheet(np.stack([np.asarray(tile) for tile in tiles]), _MISTAKES_A_ROW)
