"""Fitting, calibrating and scoring a head on prepared data, without leaks between the three."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from flowers import console
from flowers.audit.duplicates import Duplicates
from flowers.data.folds import make_folds
from flowers.data.samples import TEST, TRAIN, VALIDATION
from flowers.data.selection import Selection
from flowers.features.engine import Engine
from flowers.features.extract import Features
from flowers.settings import Settings
from flowers.training.bottleneck import FEWEST_TO_CHOOSE, Epoch, Trainer
from flowers.training.calibration import fit_temperature
from flowers.training.head import Examples, Head, softmax

FEWEST_FOR_A_HEADLINE = 100
"""With fewer held-out images than this, an accuracy is uncertain by more than about 6 points."""
_DEFAULT_FOLDS, _CALIBRATION_FOLDS = 5, 3


@dataclass(frozen=True)
class Prepared:
    """All that doesn't depend on how the head is trained. The trials of a sweep share it."""

    origin: str
    engine: Engine
    features: Features
    selection: Selection
    duplicates: Duplicates

    def examples(self, rows: np.ndarray) -> Examples:
        return Examples(self.features.matrix, self.selection.labels, rows)

    def is_clean(self, rows: np.ndarray) -> np.ndarray:
        return ~np.isin(rows, list(self.duplicates.leaked))

    def clean_rows(self, split: str) -> np.ndarray:
        rows = self.selection.rows(split)
        return rows[self.is_clean(rows)]


@dataclass(frozen=True)
class Fitted:
    head: Head
    """Calibrated."""
    epoch: int
    temperature: float


@dataclass(frozen=True)
class Scored:
    """Held-out predictions for some of a selection's rows."""

    rows: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Scored":
        return Scored(self.rows[chosen], self.labels[chosen], self.probabilities[chosen])


class Experiment:
    def __init__(self, data: Prepared, settings: Settings) -> None:
        self._data, self._split = data, settings.split
        classes = len(data.selection.classes)
        self._trainer = Trainer(classes, settings.train, settings.seed, data.engine.device)

    def fit(self, on_epoch: Callable[[Epoch], object]) -> Fitted:
        """No test image or label takes part."""
        data, validation = self._data, self._data.clean_rows(VALIDATION)
        train = data.examples(data.selection.rows(TRAIN))
        best = self._trainer.fit(train, data.examples(validation), on_epoch)
        if len(validation) >= FEWEST_TO_CHOOSE:
            rows, logits = validation, best.head.logits(train.matrix, validation)
        else:
            rows, logits = self._out_of_fold((TRAIN, VALIDATION), _CALIBRATION_FOLDS)
        learnable = np.isin(train.labels[rows], train.labels[train.rows])
        temperature = fit_temperature(logits[learnable], train.labels[rows][learnable])
        head = Head(best.head.kernel / temperature, best.head.bias / temperature)
        return Fitted(head, best.number, temperature)

    def score(self, fitted: Fitted, split: str) -> Scored:
        held_out = self._data.examples(self._data.selection.rows(split))
        probabilities = fitted.head.probabilities(held_out.matrix, held_out.rows)
        return Scored(held_out.rows, held_out.labels[held_out.rows], probabilities)

    def folds_by_default(self) -> int:
        held_out = len(self._data.clean_rows(TEST)) or len(self._data.clean_rows(VALIDATION))
        return _DEFAULT_FOLDS if held_out < FEWEST_FOR_A_HEADLINE else 0

    def cross_validate(self, fitted: Fitted, splits: tuple[str, ...], folds: int) -> Scored:
        rows, logits = self._out_of_fold(splits, folds)
        return Scored(rows, self._data.selection.labels[rows], softmax(logits / fitted.temperature))

    def _out_of_fold(self, splits: tuple[str, ...], number: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and each one's logits from a head that never saw it."""
        data, pool = self._data, self._data.selection.rows(*splits)
        folds = make_folds(data.selection, pool, number, self._split, data.duplicates.families)
        folds = [fold for fold in folds if len(fold) < len(pool)]

        def predict() -> Iterator[np.ndarray]:
            yield np.empty((0, self._trainer.classes), np.float32)
            for fold in console.progress("Folds", folds):
                head = self._trainer.fit(data.examples(pool[~np.isin(pool, fold)])).head
                yield head.logits(data.features.matrix, fold)

        return np.concatenate([pool[:0], *folds]), np.concatenate(list(predict()))
