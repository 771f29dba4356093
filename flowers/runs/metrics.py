"""What a run writes to metrics.json."""

from dataclasses import asdict

import numpy as np

from flowers.audit.duplicates import CONFLICT, IDENTICAL, NEAR
from flowers.data.samples import TRAIN
from flowers.runs.manifest import CROSS_VALIDATION, FORMAT_VERSION
from flowers.runs.outcome import Outcome
from flowers.system.storage import JsonObject


def metrics_of(outcome: Outcome) -> JsonObject:
    data, fitted, scores = outcome.data, outcome.fitted, _scores(outcome)
    backbone = asdict(fitted.backbone.identity)
    backbone_version = backbone.pop("version")  # Format 1 has no more keys in `backbone`.
    thresholds = fitted.calibration.task.thresholds
    metrics = {
        "format_version": FORMAT_VERSION,
        "task": data.task.name,
        "classes": data.selection.classes,
        "counts": data.selection.counts(),
        "headline": outcome.headline,
        "own_splits": sorted(data.selection.own_splits),
        "chosen_on": [name for name in outcome.chosen_on if name in scores],
        **scores,
        "head": {
            "features": fitted.start.features or outcome.job.settings.model.features,
            "penalty": fitted.start.penalty,
        },
        "epoch": fitted.epoch,
        "temperature": np.asarray(fitted.calibration.temperature).tolist(),
        "audit": _audit(outcome),
        "features": {"computed": data.features.computed, "cached": data.features.cached},
        "device": data.engine.device,
        "hardware": data.engine.hardware,
        "engine": data.engine.name,
        "precision": data.engine.precision,
        "pixels": asdict(data.pixels),
        "backbone": backbone,
        "backbone_version": backbone_version,
        "working_folder": str(outcome.job.working_folder),
        "command": str(outcome.job.command),
    }
    if thresholds is not None:
        metrics["thresholds"] = dict(zip(data.selection.classes, thresholds.tolist(), strict=True))
    if data.changes is not None:
        metrics["augmentation"] = sorted(data.changes)
    if fitted.finetuning:
        metrics["finetune"] = fitted.finetuning
    return metrics


def _scores(outcome: Outcome) -> dict[str, JsonObject]:
    data, scores = outcome.data, {}
    for name, scored in outcome.scored.items():
        families = data.duplicates.family_of[scored.rows]
        scores[name] = scored.task.measure(
            scored.probabilities, scored.labels, data.selection.classes, families
        )
    if outcome.folds and CROSS_VALIDATION in scores:
        scores[CROSS_VALIDATION]["folds"] = outcome.folds.number
    return scores


def _audit(outcome: Outcome) -> dict[str, int]:
    duplicates = outcome.data.duplicates
    counts = {
        "identical": duplicates.count(IDENTICAL),
        "conflicting_labels": duplicates.count(CONFLICT),
        "near_duplicates": duplicates.count(NEAR),
        "left_out_of_scores": len(duplicates.leaked),
    }
    if outcome.suspects is not None:
        splits = [outcome.data.selection.splits[suspect.row] for suspect in outcome.suspects]
        counts["suspects"] = len(splits)
        counts["held_out_suspects"] = len(splits) - splits.count(TRAIN)
    return counts
