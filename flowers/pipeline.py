"""source -> samples -> decode -> backbone -> feature cache -> split -> head -> run folder"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flowers import config, console, run_files
from flowers.audit.duplicates import find_duplicates
from flowers.backbones import final_width_to_choose, open_backbone
from flowers.data import builtin
from flowers.data.pixels import TrainedPixels
from flowers.data.samples import TEST, TRAIN, VALIDATION, Source
from flowers.data.selection import require_classes, require_trainable, select
from flowers.data.sources import open_source
from flowers.features.cluster import cluster_engine
from flowers.features.devices import choose_engine
from flowers.features.extract import extract, with_views
from flowers.framework import loading_keras
from flowers.parallel import reuse_freed_memory
from flowers.results import folder as run_folder
from flowers.results.outcome import Outcome
from flowers.results.recorder import Recorder
from flowers.results.run import CROSS_VALIDATION, Run
from flowers.settings import Settings
from flowers.training import fold_plan
from flowers.training.checkpoint import Checkpoint, Plan
from flowers.training.experiment import Experiment
from flowers.training.finetune import finetune
from flowers.training.prepared import Prepared


@dataclass(frozen=True)
class Job:
    settings: Settings
    folder: Path
    command: str
    role: str = "run"
    """Or, in a sweep, "trial" and "winner". Only the winner sees the test set, and only once."""


def prepare(settings: Settings, source: Source | None = None) -> Prepared:
    reuse_freed_memory()
    origin = "arrays in memory" if source else settings.data.path or settings.dataset
    if source is None:
        path = settings.data.path or str(builtin.prepare(settings.dataset, settings.data.kind))
        source = open_source(path, settings.data)
    source.announce()
    require_classes(source, source.classes)
    backbone = open_backbone(settings.model)
    if settings.cluster:
        engine = cluster_engine(backbone, settings.model, settings.device, settings.cluster)
    else:
        engine = choose_engine(backbone, settings.model.precision, settings.device)
    console.say(f"Device: {engine}")
    with loading_keras() as start_loading:
        features = extract(source.labelled, engine, on_read=start_loading)
        selection = select(source, features.entries, features.unreadable, settings.split)
        require_trainable(source, selection)
        duplicates = find_duplicates(selection, features.matrix, features.thumbnails)
        pixels = TrainedPixels(
            source.value_range.to_keep(), features.are_greyscale(), source.is_channels_first
        )
        viewed = np.tile(selection.rows(TRAIN), settings.train.views)
        if settings.train.views:
            features = with_views(features, viewed, engine)
        final_width = final_width_to_choose(settings.model)
        data = Prepared(
            origin, engine, features, selection, duplicates, viewed, pixels, final_width
        )
        data.start_for(data.augmented(selection.rows(TRAIN)))  # While Keras may still be loading.
    return data


def train(job: Job, get_data: Callable[[Settings], Prepared] = prepare) -> Run:
    with run_folder.claimed(job.folder):
        job = _as_it_began(job)
        checkpoint = Checkpoint(job.folder, job.command, job.role, job.settings)
        data = get_data(job.settings)
        checkpoint.require_same(data)
        recorder = Recorder(job.folder, job.settings)
        checkpoint.begin(data)
        if job.role != "trial":
            recorder.begin_audit(data)

        experiment = Experiment(data, job.settings)
        fitted = experiment.fit(recorder.add_epoch)
        if job.settings.train.blocks:
            fitted = finetune(data, fitted, job.settings, checkpoint, recorder.add_epoch)
        recorder.save_data(data)
        if job.role != "trial":
            run_folder.save_model(job.folder, data, fitted)

        held_out = (VALIDATION,) if job.role == "trial" else (VALIDATION, TEST)
        predictions = {split: experiment.score(fitted, split) for split in held_out}
        if plan := fold_plan.for_score(data, job.settings, job.role):
            predictions[CROSS_VALIDATION] = experiment.cross_validate(fitted, plan)
        folds = plan.number if plan else 0
        suspects = recorder.end_audit(data)
        recorder.finish(
            Outcome(job.settings, job.command, job.role, data, fitted, predictions, folds, suspects)
        )
        checkpoint.remove()
    return Run(job.folder)


def _as_it_began(job: Job) -> Job:
    """An interrupted run keeps the defaults that it began with, whatever they are by now."""
    plan, saved = Plan.find(job.folder), job.folder / run_files.CONFIG
    if plan and plan.command == job.command and saved.exists():
        return replace(job, settings=config.saved_settings(saved))
    return job
