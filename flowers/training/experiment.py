"""Fitting, calibrating and scoring a head on prepared data, without leaks between the three."""

from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np

from flowers import console
from flowers.backbones import Backbone
from flowers.data.folds import make_folds
from flowers.data.samples import TRAIN, VALIDATION
from flowers.settings import Settings
from flowers.training.bottleneck import FEWEST_TO_CHOOSE, Epoch, Trainer
from flowers.training.calibration import fit_temperature
from flowers.training.fold_plan import FoldPlan, for_calibration
from flowers.training.head import Head, softmax
from flowers.training.prepared import Prepared
from flowers.training.ridge import Start


@dataclass(frozen=True)
class Fitted:
    backbone: Backbone
    head: Head
    """Calibrated."""
    epoch: int
    temperature: float
    matrix: np.ndarray
    """The backbone's features."""
    start: Start
    finetuning: dict[str, object] | None = None
    """For metrics.json."""


@dataclass(frozen=True)
class Scored:
    """Held-out predictions for some of a selection's rows."""

    rows: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Scored":
        return Scored(self.rows[chosen], self.labels[chosen], self.probabilities[chosen])

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))


class Experiment:
    def __init__(self, data: Prepared, settings: Settings) -> None:
        self._data, self._split = data, settings.split
        classes = len(data.selection.classes)
        self._trainer = Trainer(classes, settings.train.of_head, settings.seed, data.engine.device)

    def fit(
        self, on_epoch: Callable[[Epoch], object], fallback_temperature: float | None = None
    ) -> Fitted:
        """No test image or label takes part. With too little validation and no fallback, folds
        give the temperature."""
        data, validation = self._data, self._data.clean_rows(VALIDATION)
        train = data.augmented(data.selection.rows(TRAIN))
        start = data.start_for(train)
        with console.progress("Training", total=self._trainer.settings.epochs) as bar:
            best = self._trainer.fit(
                train,
                data.examples(validation),
                lambda epoch: (on_epoch(epoch), bar.update()),
                start,
            )
        if len(validation) >= FEWEST_TO_CHOOSE:
            temperature = self._temperature(validation, best.head.logits(train.matrix, validation))
        else:
            temperature = fallback_temperature or self._temperature(
                *self._out_of_fold(for_calibration(data))
            )
        head = best.head.scaled(1 / temperature)
        return Fitted(data.engine.backbone, head, best.number, temperature, train.matrix, start)

    def score(self, fitted: Fitted, split: str) -> Scored:
        rows = self._data.selection.rows(split)
        return Scored(
            rows, self._data.selection.labels[rows], fitted.head.probabilities(fitted.matrix, rows)
        )

    def cross_validate(self, fitted: Fitted, plan: FoldPlan) -> Scored:
        rows, logits = self._out_of_fold(plan)
        return Scored(rows, self._data.selection.labels[rows], softmax(logits / fitted.temperature))

    def _temperature(self, rows: np.ndarray, logits: np.ndarray) -> float:
        selection = self._data.selection
        learnable = np.isin(selection.labels[rows], selection.labels[selection.rows(TRAIN)])
        return fit_temperature(logits[learnable], selection.labels[rows][learnable])

    def _out_of_fold(self, plan: FoldPlan) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and each one's logits from a head that saw neither it nor a copy of it."""
        data, pool = self._data, self._data.selection.rows(*plan.splits)
        folds = make_folds(data.selection, pool, plan.number, self._split, data.duplicates.families)
        rows, logits = pool[:0], [np.empty((0, self._trainer.classes), np.float32)]
        for fold in console.progress("Folds", [fold for fold in folds if len(fold) < len(pool)]):
            train = data.augmented(pool[~np.isin(pool, fold)])
            head = self._trainer.fit(train, start=data.start_for(train)).head
            rows = np.concatenate([rows, fold])
            logits.append(head.logits(data.features.matrix, fold))
            if plan.enough and len(np.unique(data.duplicates.family_of[rows])) >= plan.enough:
                break
        return rows, np.concatenate(logits)
