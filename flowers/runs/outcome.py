"""Everything that a finished training knows, for the writers of the run folder."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowers.audit.suspects import Suspect
from flowers.data.samples import TEST, VALIDATION
from flowers.runs.manifest import CROSS_VALIDATION, HELD_OUT
from flowers.training.experiment import Fitted, Scored
from flowers.training.fold_plan import FEWEST_FOR_A_HEADLINE, FoldPlan
from flowers.training.job import Job, Role
from flowers.training.prepared import Prepared


@dataclass(frozen=True)
class Outcome:
    job: Job
    data: Prepared
    fitted: Fitted
    predictions: dict[str, Scored]
    """By split, and under `CROSS_VALIDATION`."""
    folds: FoldPlan | None
    suspects: list[Suspect] | None
    """None if labels weren't audited."""

    @property
    def is_trial(self) -> bool:
        return self.job.role is Role.TRIAL

    @cached_property
    def scored(self) -> dict[str, Scored]:
        """The predictions that count, by the name of their score."""
        clean = {}
        for name, found in self.predictions.items():
            if name == CROSS_VALIDATION:  # Folds keep copies together, so all of theirs count.
                clean[name] = found
            else:
                clean[name] = found.subset(self.data.is_clean(found.rows))
        if self._pools_held_out():
            clean[HELD_OUT] = clean[VALIDATION].joined_with(clean[TEST])
        return {name: found for name, found in clean.items() if len(found.rows)}

    def _pools_held_out(self) -> bool:
        """Whether the data's own test images are too few, and its validation images aren't."""
        if self.is_trial or self.chosen_on or self.data.selection.own_splits != {VALIDATION, TEST}:
            return False
        is_test_small = 0 < len(self.data.clean_rows(TEST)) < FEWEST_FOR_A_HEADLINE
        return is_test_small and len(self.data.clean_rows(VALIDATION)) >= FEWEST_FOR_A_HEADLINE

    @property
    def chosen_on(self) -> list[str]:
        """The scores that picked this model from among others, and so flatter it."""
        if self.job.role is Role.WINNER:
            return [VALIDATION, CROSS_VALIDATION]
        if self.job.role is Role.RUN and self.fitted.finetuning:
            return [VALIDATION]
        return []

    @property
    def headline(self) -> str | None:
        """The score that best estimates how the model does on new images, if any does."""
        own = [split for split in (TEST, VALIDATION) if split in self.data.selection.own_splits]
        if self.is_trial:
            preferred = [CROSS_VALIDATION, VALIDATION]
        elif not self.chosen_on:
            preferred = [HELD_OUT, *own, CROSS_VALIDATION, TEST, VALIDATION]
        elif not self.data.is_mostly_copies(TEST):
            preferred = [TEST]
        elif TEST in own:
            preferred = [TEST, CROSS_VALIDATION]
        else:
            preferred = [CROSS_VALIDATION, TEST]
        return next((name for name in preferred if name in self.scored), None)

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
        return self.data.task.confusion(scored.probabilities, scored.labels)

    def mistakes(self, limit: int) -> Scored | None:
        """The most confident mistakes in the score that is shown."""
        if self.shown is None:
            return None
        return self.scored[self.shown].mistakes().subset(slice(limit))
