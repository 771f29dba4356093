"""source -> samples -> decode -> backbone -> feature cache -> split -> head -> run folder"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flowers.audit.duplicates import find_duplicates
from flowers.backbones import final_width_to_choose, open_backbone
from flowers.data import builtin
from flowers.data.images.pixels import TrainedPixels
from flowers.data.samples import TEST, TRAIN, VALIDATION, Source
from flowers.data.selection import require_classes, require_trainable, select
from flowers.data.sources.opening import open_source
from flowers.engines.choosing import choose_engine
from flowers.engines.ray_engine import ray_engine
from flowers.features.extraction import extract, with_views
from flowers.reports.recorder import Recorder
from flowers.runs import folder as run_folder
from flowers.runs.manifest import CROSS_VALIDATION
from flowers.runs.outcome import Outcome
from flowers.runs.run import Run
from flowers.settings import Settings
from flowers.system import console, urls
from flowers.system.framework import loading_keras
from flowers.training import fold_plan
from flowers.training.augmentation import harmless_changes
from flowers.training.experiment import Experiment
from flowers.training.finetune.checkpoint import Checkpoint, as_it_began
from flowers.training.finetune.finetuning import finetune, with_test_score_before
from flowers.training.job import Job, Role
from flowers.training.prepared import Prepared
from flowers.training.tasks import MULTI_LABEL, SINGLE_LABEL


def prepare(settings: Settings, source: Source | None = None) -> Prepared:
    """From the data to its features and its split. `source` is given for data in memory."""
    paths = settings.data.paths
    origin = (
        "data in memory" if source else urls.without_secrets(", ".join(paths) or settings.dataset)
    )
    if source is None:
        paths = paths or [str(builtin.prepare(settings.dataset, settings.data.kind))]
        source = open_source(paths, settings.data)
    source.announce()
    require_classes(source, source.classes)
    backbone = open_backbone(settings.model)
    if settings.cluster:
        engine = ray_engine(backbone, settings.model, settings.device, settings.cluster)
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
        task = MULTI_LABEL if selection.is_multi_label else SINGLE_LABEL
        no_views, width = np.empty(0, np.intp), final_width_to_choose(settings.model)
        data = Prepared(
            origin, task, engine, features, selection, duplicates, no_views, pixels, width
        )
        if settings.train.views or settings.train.blocks:
            data = _augmented(data, settings.train.views)
        # Both are kept, and Keras may still be loading.
        _ = data.start_for(data.augmented(selection.rows(TRAIN))), data.familiarity
    return data


def _augmented(data: Prepared, views: int) -> Prepared:
    changes = harmless_changes(data)
    if not (changes and views):
        return replace(data, changes=changes)
    viewed = np.tile(data.selection.rows(TRAIN), views)
    features = with_views(data.features, viewed, data.engine, changes)
    return replace(data, changes=changes, viewed=viewed, features=features)


def train(job: Job, get_data: Callable[[Settings], Prepared] = prepare) -> Run:
    """From the features to a finished run folder."""
    with run_folder.locked(job.folder):
        job = as_it_began(job)
        settings, is_trial = job.located_settings, job.role is Role.TRIAL
        checkpoint = Checkpoint(job)
        data = checkpoint.matched(get_data(settings))
        recorder = Recorder(job, data.task)
        checkpoint.begin(data)
        if not is_trial:
            recorder.begin_audit(data)

        experiment = Experiment(data, settings)
        fitted = experiment.fit(recorder.add_epoch)
        if settings.train.blocks:
            frozen = fitted
            fitted = finetune(data, frozen, settings, checkpoint, recorder.add_epoch)
            if not is_trial:
                fitted = with_test_score_before(data, fitted, frozen)
        recorder.save_data(data)
        if not is_trial:
            run_folder.save_model(job.folder, data, fitted)

        held_out = (VALIDATION,) if is_trial else (VALIDATION, TEST)
        predictions = {split: experiment.score(fitted, split) for split in held_out}
        folds = fold_plan.for_score(data, settings, job.role)
        if folds:
            predictions[CROSS_VALIDATION] = experiment.cross_validate(fitted, folds)
        suspects = recorder.end_audit(data)
        recorder.finish(Outcome(job, data, fitted, predictions, folds, suspects))
        checkpoint.remove()
    return Run(job.folder)
