"""Everything that a finished training knows, for the writers of the run folder."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flowers.audit.duplicates import CONFLICT, IDENTICAL, NEAR
from flowers.audit.suspects import Suspect
from flowers.data.samples import TEST, TRAIN, VALIDATION
from flowers.results import metrics
from flowers.results.run import CROSS_VALIDATION, FORMAT_VERSION, HELD_OUT
from flowers.settings import Settings
from flowers.training.experiment import Fitted, Scored
from flowers.training.fold_plan import FEWEST_FOR_A_HEADLINE
from flowers.training.prepared import Prepared


@dataclass(frozen=True)
class Outcome:
    settings: Settings
    command: str
    """What repeats the run."""
    role: str
    data: Prepared
    fitted: Fitted
    predictions: dict[str, Scored]
    """By split, and under `CROSS_VALIDATION`."""
    folds: int
    suspects: list[Suspect] | None
    """None if labels weren't audited."""

    @property
    def is_trial(self) -> bool:
        """A trial of a sweep gets no audit, report or model file."""
        return self.role == "trial"

    @cached_property
    def scored(self) -> dict[str, Scored]:
        """The predictions that count. Folds keep copies together, so all of theirs do."""
        clean = {
            name: found if name == CROSS_VALIDATION else found[self.data.is_clean(found.rows)]
            for name, found in self.predictions.items()
        }
        if self._pools_held_out():
            clean[HELD_OUT] = clean[VALIDATION] + clean[TEST]
        return {name: found for name, found in clean.items() if len(found.rows)}

    def _pools_held_out(self) -> bool:
        """Whether the data's own test images are too few, and its validation images aren't."""
        if self.is_trial or self.chosen_on or self.data.selection.own_splits != {VALIDATION, TEST}:
            return False
        tested, validated = (len(self.data.clean_rows(split)) for split in (TEST, VALIDATION))
        return 0 < tested < FEWEST_FOR_A_HEADLINE <= validated

    @property
    def chosen_on(self) -> list[str]:
        """The scores that picked this model from among others, and so flatter it."""
        if self.role == "winner":
            return [VALIDATION, CROSS_VALIDATION]
        return [VALIDATION] if self.role == "run" and self.fitted.finetuning else []

    @property
    def headline(self) -> str | None:
        """The score that best estimates the accuracy on new images, if any does."""
        own = [split for split in (TEST, VALIDATION) if split in self.data.selection.own_splits]
        if self.is_trial:
            order = [CROSS_VALIDATION, VALIDATION]
        elif not self.chosen_on:
            order = [HELD_OUT, *own, CROSS_VALIDATION, TEST, VALIDATION]
        elif self.data.is_mostly_copies(TEST):
            order = [*([TEST] if TEST in own else []), CROSS_VALIDATION, TEST]
        else:
            order = [TEST]
        return next((name for name in order if name in self.scored), None)

    @property
    def shown(self) -> str | None:
        """The score whose classes and mistakes are shown: the headline, or else any."""
        return self.headline or next(reversed(self.scored), None)

    @cached_property
    def confusion(self) -> np.ndarray | None:
        """The confusion matrix of the score that is shown."""
        if self.shown is None:
            return None
        scored = self.scored[self.shown]
        return metrics.confusion(scored.probabilities, scored.labels)

    def mistakes(self, limit: int) -> Scored | None:
        """The most confident mistakes in the score that is shown."""
        if self.shown is None:
            return None
        scored = self.scored[self.shown]
        wrong = scored[scored.probabilities.argmax(axis=1) != scored.labels]
        return wrong[np.argsort(-wrong.probabilities.max(axis=1), kind="stable")[:limit]]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        engine, features, selection = self.data.engine, self.data.features, self.data.selection
        family_of, start = self.data.duplicates.family_of, self.fitted.start
        scores = {
            name: metrics.measure(
                scored.probabilities, scored.labels, selection.classes, family_of[scored.rows]
            )
            for name, scored in self.scored.items()
        }
        if CROSS_VALIDATION in scores:
            scores[CROSS_VALIDATION]["folds"] = self.folds
        return {
            "format_version": FORMAT_VERSION,
            "classes": selection.classes,
            "counts": selection.counts(),
            "headline": self.headline,
            "own_splits": sorted(selection.own_splits),
            "chosen_on": [name for name in self.chosen_on if name in scores],
            **scores,
            "head": {
                "features": start.features or self.settings.model.features,
                "penalty": start.penalty,
            },
            "epoch": self.fitted.epoch,
            "temperature": self.fitted.temperature,
            "audit": self._audit(),
            "features": {"computed": features.computed, "cached": features.cached},
            "device": engine.device,
            "hardware": engine.hardware,
            "engine": engine.name,
            "precision": engine.precision,
            "pixels": asdict(self.data.pixels),
            "backbone": asdict(self.fitted.backbone.identity),
            **({"finetune": self.fitted.finetuning} if self.fitted.finetuning else {}),
            "command": self.command,
        }

    def _audit(self) -> dict[str, int]:
        duplicates = self.data.duplicates
        counts = {
            "identical": duplicates.count(IDENTICAL),
            "conflicting_labels": duplicates.count(CONFLICT),
            "near_duplicates": duplicates.count(NEAR),
            "left_out_of_scores": len(duplicates.leaked),
        }
        if self.suspects is not None:
            splits = [self.data.selection.splits[suspect.row] for suspect in self.suspects]
            counts["suspects"] = len(splits)
            counts["held_out_suspects"] = len(splits) - splits.count(TRAIN)
        return counts
