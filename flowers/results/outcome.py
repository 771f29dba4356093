"""Everything that a finished training knows, for the writers of the run folder."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flowers.audit.duplicates import CONFLICT, IDENTICAL, NEAR
from flowers.audit.suspects import Suspect
from flowers.data.samples import TEST, VALIDATION
from flowers.results import metrics
from flowers.results.run import CROSS_VALIDATION, FORMAT_VERSION
from flowers.settings import Settings
from flowers.training.experiment import Fitted, Prepared, Scored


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
    suspects: list[Suspect]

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
        return {name: found for name, found in clean.items() if len(found.rows)}

    @property
    def headline(self) -> str | None:
        # A sweep chose its winner by cross-validation, so only the test score is unbiased.
        order = (TEST, CROSS_VALIDATION) if self.role == "winner" else (CROSS_VALIDATION, TEST)
        return next((name for name in (*order, VALIDATION) if name in self.scored), None)

    @cached_property
    def confusion(self) -> np.ndarray | None:
        """The headline's."""
        if self.headline is None:
            return None
        scored = self.scored[self.headline]
        return metrics.confusion(scored.probabilities, scored.labels)

    def mistakes(self, limit: int) -> Scored | None:
        """The headline's most confident mistakes."""
        if self.headline is None:
            return None
        scored = self.scored[self.headline]
        wrong = scored[scored.probabilities.argmax(axis=1) != scored.labels]
        return wrong[np.argsort(-wrong.probabilities.max(axis=1), kind="stable")[:limit]]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        engine, features, selection = self.data.engine, self.data.features, self.data.selection
        scores = {
            name: metrics.measure(scored.probabilities, scored.labels, selection.classes)
            for name, scored in self.scored.items()
        }
        if CROSS_VALIDATION in scores:
            scores[CROSS_VALIDATION]["folds"] = self.folds
        return {
            "format_version": FORMAT_VERSION,
            "classes": selection.classes,
            "counts": selection.counts(),
            "headline": self.headline,
            **scores,
            "epoch": self.fitted.epoch,
            "temperature": self.fitted.temperature,
            "audit": self._audit(),
            "features": {"computed": features.computed, "cached": features.cached},
            "device": engine.device,
            "hardware": engine.hardware,
            "engine": engine.name,
            "precision": engine.precision,
            "backbone": asdict(self.fitted.backbone.identity),
            **({"finetune": self.fitted.finetuning} if self.fitted.finetuning else {}),
            "command": self.command,
        }

    def _audit(self) -> dict[str, int]:
        duplicates = self.data.duplicates
        return {
            "identical": duplicates.count(IDENTICAL),
            "conflicting_labels": duplicates.count(CONFLICT),
            "near_duplicates": duplicates.count(NEAR),
            "left_out_of_scores": len(duplicates.leaked),
            **({} if self.is_trial else {"suspects": len(self.suspects)}),
        }
