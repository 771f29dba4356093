"""Runs the trials of a sweep, one for each call from Hydra."""

import os
import re
import time
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

from omegaconf import DictConfig

from flowers import pipeline
from flowers.config import composing
from flowers.config.command import Command
from flowers.config.launch import Launch
from flowers.config.overrides import own_search_path
from flowers.config.search_path import SearchPath
from flowers.engines.computing import seconds_an_image
from flowers.errors import CantContinue, FlowersError, explained_os_errors
from flowers.settings import Settings
from flowers.sweeps.plan import SweepPlan
from flowers.sweeps.shared_data import SharedData, data_settings
from flowers.sweeps.trial_record import RECORD, Costs, Trial
from flowers.system import console, process, storage
from flowers.system.run_files import METRICS
from flowers.training.finetune.plan import CheckpointPlan
from flowers.training.job import Job, Role
from flowers.training.prepared import Prepared


@dataclass(frozen=True)
class TrialRunner:
    sweep: Path
    plan: SweepPlan
    search_path: SearchPath
    launch: Launch
    cache: Path
    data: SharedData

    def __call__(self, composed: DictConfig) -> float:
        """The objective of Hydra's current job. This may run in one of Ray's workers."""
        os.environ["FLOWERS_CACHE"] = str(self.cache)
        with process.owned():
            return self._run(composed, composing.job_overrides(), composing.job_folder()).objective

    def job(self, settings: Settings, folder: Path, overrides: list[str], role: Role) -> Job:
        overrides = [*own_search_path(self.plan.arguments), *overrides]
        if self.launch.is_sweep_by_config:
            overrides.append("hydra.mode=RUN")
        return Job(settings, folder, Command.repeating(overrides, self.search_path), role)

    def _run(self, composed: DictConfig, overrides: list[str], folder: Path) -> Trial:
        """A trial that finished before is only looked up, which is how a sweep resumes."""
        trial = Trial(folder.relative_to(self.sweep).as_posix(), overrides)
        if (folder / RECORD).exists():
            earlier = Trial.read(folder)
            _require_same(earlier, overrides)
            # A search must see an earlier failure again, or it would take another path from there.
            if earlier.error is None or self.launch.is_search:
                return earlier
        elif not CheckpointPlan.find(folder):
            # Changes from `resume` have proved to fit, now that every earlier trial has answered.
            self.plan.save(self.sweep)
        try:
            with explained_os_errors():
                trial = self._train(trial, composing.settings_of(composed), folder)
            console.say(f"Trial {trial.name}: {trial.figure:.1%}")
        except CantContinue:
            raise
        except Exception as error:  # Whatever it is, the other trials go on.
            trial = replace(trial, error=_reason(error))
            console.say(f"Trial {trial.name} failed.")
        trial.save(folder)
        return trial

    def _train(self, trial: Trial, settings: Settings, folder: Path) -> Trial:
        (folder / METRICS).unlink(missing_ok=True)  # Left if it was killed at its very end.
        job = self.job(settings, folder, trial.overrides, Role.TRIAL)
        began = time.monotonic()
        metrics = pipeline.train(job, self.data).metrics
        seconds = time.monotonic() - began
        if metrics["headline"] is None:
            raise FlowersError(
                "There are no validation images to rank trials on, or only copies of training "
                "images. Raise split.validation, or set split.folds."
            )
        data, score = self.data(job.located_settings), metrics[metrics["headline"]]
        split_hash = data.selection.digest()
        return replace(
            trial,
            figure=score[data.task.figure],
            loss=score["loss"],
            figure_name=data.task.figure,
            data_hash=storage.short_hash(data_settings(settings), split_hash),
            split_hash=split_hash,
            costs=_costs(data, seconds) if self._compares_models() else None,
        )

    def _compares_models(self) -> bool:
        is_swept = re.compile(r"\+*model[\w.]*=.*[,(]")
        return self.launch.is_sweep_by_config or any(map(is_swept.match, self.plan.arguments))


def _costs(data: Prepared, seconds: float) -> Costs:
    backbone = data.engine.backbone
    parameters = backbone.parameters + (backbone.identity.width + 1) * len(data.selection.classes)
    milliseconds = None if data.engine.remote else round(1000 * seconds_an_image(data.engine), 1)
    return Costs(round(seconds, 1), milliseconds, round(4 * parameters / 1e6, 1))


def _require_same(earlier: Trial, overrides: list[str]) -> None:
    if earlier.overrides != overrides:
        raise FlowersError(
            f"Trial {earlier.name} ran with {' '.join(earlier.overrides)}, and would now run with "
            f"{' '.join(overrides)}. To change a sweep's settings, start a new one."
        )


def _reason(error: Exception) -> str:
    if isinstance(error, FlowersError):
        return str(error)
    return traceback.format_exception_only(error)[-1].strip()
