"""Fitting, calibrating and scoring a head on prepared data, without leaks between the three."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from flowers import console
from flowers.audit.duplicates import Duplicates
from flowers.backbones import Backbone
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
    viewed: np.ndarray
    """For each view among the features, the row of its image."""

    def examples(self, rows: np.ndarray) -> Examples:
        return Examples(self.features.matrix, self.selection.labels, rows)

    def augmented(self, rows: np.ndarray) -> Examples:
        """These images and their views, which only those of the training split have."""
        labels = self.selection.labels
        views = len(labels) + np.flatnonzero(np.isin(self.viewed, rows))
        every = np.concatenate([labels, labels[self.viewed]])
        return Examples(self.features.matrix, every, np.concatenate([rows, views]))

    def is_clean(self, rows: np.ndarray) -> np.ndarray:
        return ~np.isin(rows, list(self.duplicates.leaked))

    def clean_rows(self, split: str) -> np.ndarray:
        rows = self.selection.rows(split)
        return rows[self.is_clean(rows)]


@dataclass(frozen=True)
class Fitted:
    backbone: Backbone
    head: Head
    """Calibrated."""
    epoch: int
    temperature: float
    matrix: np.ndarray
    """The backbone's features."""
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
        with console.progress("Training", total=self._trainer.settings.epochs) as bar:
            best = self._trainer.fit(
                train, data.examples(validation), lambda epoch: (on_epoch(epoch), bar.update())
            )
        if len(validation) >= FEWEST_TO_CHOOSE:
            temperature = self._temperature(validation, best.head.logits(train.matrix, validation))
        else:
            temperature = fallback_temperature or self._temperature(
                *self._out_of_fold((TRAIN, VALIDATION), _CALIBRATION_FOLDS)
            )
        head = best.head.scaled(1 / temperature)
        return Fitted(data.engine.backbone, head, best.number, temperature, train.matrix)

    def score(self, fitted: Fitted, split: str) -> Scored:
        rows = self._data.selection.rows(split)
        return Scored(
            rows, self._data.selection.labels[rows], fitted.head.probabilities(fitted.matrix, rows)
        )

    def folds_by_default(self) -> int:
        held_out = len(self._data.clean_rows(TEST)) or len(self._data.clean_rows(VALIDATION))
        return _DEFAULT_FOLDS if held_out < FEWEST_FOR_A_HEADLINE else 0

    def cross_validate(self, fitted: Fitted, splits: tuple[str, ...], folds: int) -> Scored:
        rows, logits = self._out_of_fold(splits, folds)
        return Scored(rows, self._data.selection.labels[rows], softmax(logits / fitted.temperature))

    def _temperature(self, rows: np.ndarray, logits: np.ndarray) -> float:
        selection = self._data.selection
        learnable = np.isin(selection.labels[rows], selection.labels[selection.rows(TRAIN)])
        return fit_temperature(logits[learnable], selection.labels[rows][learnable])

    def _out_of_fold(self, splits: tuple[str, ...], number: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and each one's logits from a head that never saw it."""
        data, pool = self._data, self._data.selection.rows(*splits)
        folds = make_folds(data.selection, pool, number, self._split, data.duplicates.families)
        folds = [fold for fold in folds if len(fold) < len(pool)]

        def predict() -> Iterator[np.ndarray]:
            yield np.empty((0, self._trainer.classes), np.float32)
            for fold in console.progress("Folds", folds):
                head = self._trainer.fit(data.augmented(pool[~np.isin(pool, fold)])).head
                yield head.logits(data.features.matrix, fold)

        return np.concatenate([pool[:0], *folds]), np.concatenate(list(predict()))
