"""Fitting, calibrating and scoring a head on prepared data, without leaks between the three."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from flowers.backbones.architecture import Backbone
from flowers.data.folds import make_folds
from flowers.data.samples import TRAIN, VALIDATION
from flowers.settings import Settings
from flowers.system import console
from flowers.system.storage import JsonObject
from flowers.training.fold_plan import FoldPlan, for_calibration
from flowers.training.head import Head
from flowers.training.prepared import Prepared
from flowers.training.ridge import Start, fit_start
from flowers.training.tasks import FEWEST_TO_CHOOSE, Calibration, Task
from flowers.training.trainer import Epoch, Trainer


@dataclass(frozen=True)
class Fitted:
    """A trained model, and how it came about."""

    backbone: Backbone
    head: Head
    """The calibration is already folded into it."""
    uncalibrated_head: Head
    epoch: int
    calibration: Calibration
    matrix: np.ndarray
    """This backbone's features of every image, as (images, width)."""
    start: Start
    finetuning: JsonObject | None = None
    """What metrics.json says of fine-tuning, if there was any."""


@dataclass(frozen=True)
class Scored:
    """Held-out predictions for some of a selection's rows."""

    task: Task
    rows: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    """(rows, classes)."""

    @property
    def predicted(self) -> np.ndarray:
        return self.task.decide(self.probabilities)

    @property
    def confidence(self) -> np.ndarray:
        return self.task.confidence(self.probabilities)

    def mistakes(self) -> "Scored":
        """The wrong predictions, most confident first."""
        wrong = self.subset(~self.task.is_right(self.probabilities, self.labels))
        return wrong.subset(np.argsort(-wrong.confidence, kind="stable"))

    def subset(self, chosen: np.ndarray | slice) -> "Scored":
        return Scored(self.task, self.rows[chosen], self.labels[chosen], self.probabilities[chosen])

    def joined_with(self, other: "Scored") -> "Scored":
        return Scored(
            self.task,
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.probabilities, other.probabilities]),
        )


class Experiment:
    def __init__(self, data: Prepared, settings: Settings) -> None:
        self._data, self._split = data, settings.split
        classes = len(data.selection.classes)
        self._trainer = Trainer(classes, settings.train.of_head, settings.seed, data.engine.device)

    def fit(
        self, on_epoch: Callable[[Epoch], object], before_tuning: Fitted | None = None
    ) -> Fitted:
        """Train and calibrate a head. No test image or label takes part.

        With too few validation images to calibrate on, folds take their place. But training
        images flatter a backbone that has learned them, so after fine-tuning nothing is chosen on
        them, and the choices from `before_tuning` stand in.
        """
        data, validation = self._data, self._data.clean_rows(VALIDATION)
        train = data.augmented(data.selection.rows(TRAIN))
        fallback = before_tuning.calibration if before_tuning else None
        if before_tuning:
            start = fit_start(train, self._trainer.classes, data.final_width, before_tuning.start)
        else:
            start = data.start_for(train)
        with console.progress("Training", total=self._trainer.settings.epochs) as bar:

            def show(epoch: Epoch) -> None:
                on_epoch(epoch)
                bar.update()

            best = self._trainer.fit(train, data.labelled(validation), show, start)
        is_enough = data.task.can_calibrate_on(data.selection.labels[validation])
        if is_enough or (fallback and len(validation) >= FEWEST_TO_CHOOSE):
            calibration = self._calibration(validation, best.head.logits(train.matrix, validation))
        else:
            calibration = fallback or self._calibration(*self._out_of_fold(for_calibration(data)))
        head = replace(best.head.calibrated(calibration), familiarity=data.familiarity)
        backbone = data.engine.backbone
        return Fitted(backbone, head, best.head, best.number, calibration, train.matrix, start)

    def score(self, fitted: Fitted, split: str) -> Scored:
        rows = self._data.selection.rows(split)
        return self._scored(fitted, rows, fitted.head.logits(fitted.matrix, rows))

    def cross_validate(self, fitted: Fitted, plan: FoldPlan) -> Scored:
        rows, logits = self._out_of_fold(plan)
        return self._scored(fitted, rows, fitted.calibration.apply(logits))

    def _scored(self, fitted: Fitted, rows: np.ndarray, logits: np.ndarray) -> Scored:
        task = fitted.calibration.task
        return Scored(task, rows, self._data.selection.labels[rows], task.probabilities(logits))

    def _calibration(self, rows: np.ndarray, logits: np.ndarray) -> Calibration:
        """Images of a class that training never saw are left out."""
        task, selection = self._data.task, self._data.selection
        classes, labels = len(selection.classes), selection.labels[rows]
        is_unseen = task.class_sizes(selection.labels[selection.rows(TRAIN)], classes) == 0
        learnable = ~task.targets(labels, classes)[:, is_unseen].any(axis=1)
        return task.calibrate(logits[learnable], labels[learnable])

    def _out_of_fold(self, plan: FoldPlan) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and each one's logits from a head that saw neither it nor a copy of it."""
        data, pool = self._data, self._data.selection.rows(*plan.splits)
        folds = make_folds(data.selection, pool, plan.number, self._split, data.duplicates.families)
        folds = [fold for fold in folds if len(fold) < len(pool)]  # Something must be left.
        rows = np.empty(0, np.intp)
        logits = [np.empty((0, self._trainer.classes), np.float32)]
        for fold in console.progress("Folds", folds):
            train = data.augmented(pool[~np.isin(pool, fold)])
            head = self._trainer.fit(train, start=data.start_for(train)).head
            rows = np.concatenate([rows, fold])
            logits.append(head.logits(data.features.matrix, fold))
            if plan.enough and len(np.unique(data.duplicates.family_of[rows])) >= plan.enough:
                break
        return rows, np.concatenate(logits)
