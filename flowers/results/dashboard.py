"""TensorBoard's event files, written without TensorFlow."""

import time
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flowers import console
from flowers.data import framing
from flowers.data.samples import TEST, TRAIN, VALIDATION
from flowers.results import run
from flowers.results.outcome import Outcome
from flowers.settings import Settings
from flowers.training.bottleneck import Epoch


class Dashboard(AbstractContextManager["Dashboard"]):
    """Shows training as it goes: in TensorBoard, and as a bar on the terminal."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        self.folder = folder / run.TENSORBOARD
        self.folder.mkdir()
        self._file = (self.folder / f"events.out.tfevents.{int(time.time())}.flowers").open("wb")
        self._bar = console.progress("Training", total=settings.train.epochs, unit=" epochs")
        self._write(file_version="brain.Event:2")
        name = "/".join(folder.absolute().parts[-2:])
        self._write(summary=hparams_pb(_columns(settings), trial_id=name).SerializeToString())

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        self._file.close()

    def add_epoch(self, epoch: Epoch) -> None:
        for split, score in ((TRAIN, epoch.train), (VALIDATION, epoch.validation)):
            if score:
                self._scalar(f"accuracy/{split}", score.accuracy, epoch.number)
                self._scalar(f"loss/{split}", score.loss, epoch.number)
        self._bar.update()

    def add_outcome(self, outcome: Outcome) -> None:
        for split in (VALIDATION, TEST):
            if scores := outcome.metrics.get(split):
                self._scalar(f"result/{split}_accuracy", scores["accuracy"], outcome.epoch.number)

    def _scalar(self, tag: str, value: float, step: int) -> None:
        self._write(summary={"value": [{"tag": tag, "simple_value": value}]}, step=step)

    def _write(self, summary: Any = None, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        is_serialised = isinstance(summary, bytes)
        event = Event(wall_time=time.time(), summary=None if is_serialised else summary, **fields)
        if is_serialised:
            event.summary.ParseFromString(summary)
        self._file.write(framing.frame(event.SerializeToString()))
        self._file.flush()


def _columns(settings: Settings) -> dict[str, float | str]:
    """HParams drops a column unless every run has it, with one type, and never None or a list."""
    columns: dict[str, float | str] = {}
    for group, values in asdict(settings).items():
        inner = values if isinstance(values, dict) else {"": values}
        for key, value in inner.items():
            text = "" if value is None else console.printable(str(value))
            columns[f"{group}.{key}".rstrip(".")] = (
                value if isinstance(value, int | float) else text
            )
    return columns
