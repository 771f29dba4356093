"""source -> samples -> decode -> backbone -> feature cache -> split -> head -> run folder"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowers import console
from flowers.audit.duplicates import find_duplicates
from flowers.audit.suspects import find_suspects
from flowers.backbones import open_backbone
from flowers.data import builtin
from flowers.data.samples import SPLITS, TEST, TRAIN, VALIDATION, Source
from flowers.data.selection import require_classes, require_trainable, select
from flowers.data.sources import open_source
from flowers.features.cluster import cluster_engine
from flowers.features.devices import choose_engine
from flowers.features.extract import extract, with_views
from flowers.framework import loading_keras
from flowers.parallel import reuse_freed_memory
from flowers.results import folder as run_folder
from flowers.results.dashboard import Dashboard
from flowers.results.outcome import Outcome
from flowers.results.run import CROSS_VALIDATION, Run
from flowers.settings import Settings
from flowers.training.checkpoint import Checkpoint
from flowers.training.experiment import Experiment, Prepared
from flowers.training.finetune import finetune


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
    with loading_keras():
        features = extract(source.labelled, engine)
        selection = select(source, features.entries, features.unreadable, settings.split)
        require_trainable(source, selection)
        duplicates = find_duplicates(selection, features.thumbnails)
    viewed = np.tile(selection.rows(TRAIN), settings.train.views)
    if settings.train.views:
        features = with_views(features, viewed, engine)
    return Prepared(origin, engine, features, selection, duplicates, viewed)


def train(job: Job, get_data: Callable[[Settings], Prepared] = prepare) -> Run:
    settings, is_trial = job.settings, job.role == "trial"
    run_folder.require_vacant(job.folder)
    checkpoint = Checkpoint(job.folder, job.command, job.role, settings)
    data = get_data(settings)
    checkpoint.require_same(data)
    experiment = Experiment(data, settings)
    run_folder.begin(job.folder, settings)
    checkpoint.begin(data)
    with Dashboard(job.folder, settings) as dashboard:
        fitted = experiment.fit(dashboard.add_epoch)
        if settings.train.blocks:
            fitted = finetune(data, fitted, settings, checkpoint, dashboard.add_epoch)
        held_out = (VALIDATION,) if is_trial else (VALIDATION, TEST)
        predictions = {split: experiment.score(fitted, split) for split in held_out}
        folds = settings.split.folds
        if folds is None:
            is_plain = job.role == "run" and not settings.train.blocks
            folds = experiment.folds_by_default() if is_plain else 0
        if folds:
            pool = SPLITS if job.role == "run" else (TRAIN, VALIDATION)
            predictions[CROSS_VALIDATION] = experiment.cross_validate(fitted, pool, folds)
        suspects = [] if is_trial else find_suspects(data.selection, data.features.matrix)
        outcome = Outcome(
            settings, job.command, job.role, data, fitted, predictions, folds, suspects
        )
        dashboard.add_outcome(outcome)
    run_folder.finish(job.folder, outcome, dashboard.history)
    checkpoint.remove()
    return Run(job.folder)
