"""Running one trial of a sweep, and the record that it leaves."""

import json
import traceback
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from flowers import config, console, pipeline, storage
from flowers.errors import CantContinue, FlowersError, explained_os_errors
from flowers.overrides import train_command
from flowers.results.run import FORMAT_VERSION
from flowers.run_files import METRICS
from flowers.settings import Settings
from flowers.training.prepared import Prepared

RECORD = "trial.json"
_TIE_BREAK = 1e-7


@dataclass(frozen=True)
class Trial:
    name: str
    overrides: list[str]
    accuracy: float | None = None
    """On validation, or cross-validated without the test images."""
    loss: float | None = None
    contest: str = ""
    """The same for trials that saw the same data in the same split."""
    error: str | None = None
    format_version: int = FORMAT_VERSION
    split: str = ""
    """The same for trials with the same images in each split, whatever their settings."""

    @property
    def objective(self) -> float:
        """For a sampler, which sees one number: accuracy, with ties going to the lower loss."""
        return 0.0 if self.accuracy is None else self.accuracy - _TIE_BREAK * (self.loss or 0)

    @classmethod
    def read(cls, path: Path) -> "Trial":
        return cls(**json.loads(path.read_bytes()))


@dataclass
class _LastPrepared:
    """Consecutive trials on the same data share one copy of it, or one failure."""

    key: object = None
    outcome: Prepared | FlowersError | None = None
    sweep: Path = field(default_factory=Path)

    def __call__(self, settings: Settings) -> Prepared:
        key = (
            self.sweep,
            _data_settings(settings),
            settings.model,
            settings.train.views,
            settings.device,
            settings.cluster,
        )
        if key == self.key and isinstance(self.outcome, Prepared):
            features = self.outcome.features
            return replace(
                self.outcome, features=replace(features, computed=0, cached=len(features.entries))
            )
        if key != self.key:
            self.key = self.outcome = None  # Free the old features before loading others.
            try:
                self.outcome = pipeline.prepare(settings)
            except FlowersError as error:
                self.outcome = error
            self.key = key
        if isinstance(self.outcome, Prepared):
            return self.outcome
        raise FlowersError(str(self.outcome))


shared_data = _LastPrepared()


def run_trial(composed: Any, overrides: list[str], folder: Path, sweep: Path, retry: bool) -> Trial:
    """A trial that finished before is only looked up, which is how a sweep resumes."""
    name = folder.relative_to(sweep).as_posix()
    if (folder / RECORD).exists():
        earlier = Trial.read(folder / RECORD)
        if earlier.overrides != overrides:
            raise FlowersError(
                f"Trial {name} ran with {' '.join(earlier.overrides)}, and would now run with "
                f"{' '.join(overrides)}. To change a sweep's settings, start a new one."
            )
        if earlier.error is None or not retry:
            return earlier
    shared_data.sweep = sweep
    try:
        with explained_os_errors():
            trial = _train(Trial(name, overrides), config.settings_of(composed), folder)
        console.say(f"Trial {name}: {trial.accuracy:.1%}")
    except CantContinue:
        raise
    except Exception as error:  # Whatever it is, the other trials go on.
        is_clear = isinstance(error, FlowersError)
        reason = str(error) if is_clear else traceback.format_exception_only(error)[-1].strip()
        trial = Trial(name, overrides, error=reason)
        console.say(f"Trial {name} failed.")
    storage.write_text(folder / RECORD, json.dumps(asdict(trial), indent=2) + "\n")
    return trial


def _train(trial: Trial, settings: Settings, folder: Path) -> Trial:
    (folder / METRICS).unlink(missing_ok=True)  # Left by a trial that was killed at its very end.
    job = pipeline.Job(settings, folder, train_command(trial.overrides), role="trial")
    metrics = pipeline.train(job, shared_data).metrics
    if metrics["headline"] is None:
        raise FlowersError(
            "There are no validation images to rank trials on, or only copies of training images. "
            "Raise split.validation, or set split.folds."
        )
    selection, score = shared_data(settings).selection, metrics[metrics["headline"]]
    split = selection.digest()
    contest = storage.short_hash(_data_settings(settings), split)
    return replace(
        trial, accuracy=score["accuracy"], loss=score["loss"], contest=contest, split=split
    )


def _data_settings(settings: Settings) -> tuple[object, ...]:
    return settings.dataset, settings.data, settings.split
