"""A trained head: a linear map from bottleneck features to class scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from flowers.training.familiarity import Familiarity
from flowers.training.tasks import Calibration, Score, Task

_ROWS_AT_ONCE = 1024
_VARIANCE_FLOOR = 0.05
"""As a share of the mean variance. It keeps near-constant features from being blown up."""


@dataclass(frozen=True)
class LabelledFeatures:
    """Some rows of a feature matrix, to train or score a head on."""

    task: Task
    matrix: np.ndarray
    """Float (images, width)."""
    labels: np.ndarray
    """One for every row of the matrix."""
    rows: np.ndarray
    families: np.ndarray | None = None
    """For every row of the matrix, a number that it shares only with its copies and views."""

    def families_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.families is None else self.families[rows]

    def distinct_rows(self) -> np.ndarray:
        """The first of each family."""
        _, first = np.unique(self.families_of(self.rows), return_index=True)
        return self.rows[np.sort(first)]

    def strata_of(self, rows: np.ndarray) -> np.ndarray:
        """For some of `self.rows`."""
        return self._strata[rows]

    @cached_property
    def _strata(self) -> np.ndarray:
        strata = np.full(len(self.labels), -1)
        strata[self.rows] = self.task.strata(self.labels[self.rows])
        return strata

    def class_sizes(self, classes: int) -> np.ndarray:
        """The number of these rows in each class."""
        return self.task.class_sizes(self.labels[self.rows], classes)

    def loaded(self) -> "LabelledFeatures":
        """A float32 copy if the rows are few, since converting takes longer than scoring."""
        if len(self.rows) > 4 * _ROWS_AT_ONCE:
            return self
        matrix = self.matrix[self.rows].astype(np.float32)
        return LabelledFeatures(
            self.task, matrix, self.labels[self.rows], np.arange(len(self.rows))
        )


@dataclass(frozen=True)
class Head:
    kernel: np.ndarray
    """Float32 (width, classes)."""
    bias: np.ndarray
    familiarity: Familiarity | None = None
    """A finished head has it, unless it is from a run of format 1."""

    def logits(self, matrix: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """(rows, classes) from features of (images, width). By default, for every row."""
        rows = np.arange(len(matrix)) if rows is None else rows
        blocks = [self._logits(block) for block in _in_blocks(matrix, rows)]
        return np.concatenate(blocks) if blocks else np.empty((0, len(self.bias)), np.float32)

    def _logits(self, features: np.ndarray) -> np.ndarray:
        logits = features @ self.kernel + self.bias
        return self.familiarity.flattened(logits, features) if self.familiarity else logits

    def calibrated(self, calibration: Calibration) -> "Head":
        return Head(self.kernel / calibration.temperature, calibration.apply(self.bias))

    def score(self, labelled: LabelledFeatures) -> Score:
        probabilities = labelled.task.probabilities(self.logits(labelled.matrix, labelled.rows))
        return labelled.task.score(probabilities, labelled.labels[labelled.rows])

    def save(self, path: Path) -> None:
        more = vars(self.familiarity) if self.familiarity else {}
        np.savez(path, kernel=self.kernel, bias=self.bias, **more)

    @classmethod
    def load(cls, path: Path) -> "Head":
        with np.load(path) as stored:
            arrays = dict(stored)
        kernel, bias = arrays.pop("kernel"), arrays.pop("bias")
        return cls(kernel, bias, Familiarity(**arrays) if arrays else None)


@dataclass(frozen=True)
class Scaling:
    """A head is trained on `(features - mean) * scale`."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def standardising(cls, labelled: LabelledFeatures) -> "Scaling":
        sample = labelled.rows[:: math.ceil(len(labelled.rows) / _ROWS_AT_ONCE)]
        features = labelled.matrix[sample].astype(np.float32)
        mean = features.mean(axis=0)
        features -= mean
        variance = np.einsum("ij,ij->j", features, features) / len(sample)
        return cls(mean, 1 / np.sqrt(variance + _VARIANCE_FLOOR * variance.mean() + 1e-8))

    def apply(self, features: np.ndarray) -> np.ndarray:
        scaled = features.astype(np.float32)
        scaled -= self.mean
        scaled *= self.scale
        return scaled

    def folded_into(self, head: Head) -> Head:
        """From a head for scaled features, the same head for raw ones."""
        kernel = np.ascontiguousarray(head.kernel * self.scale[:, None])
        return Head(kernel, head.bias - self.mean @ kernel)

    def taken_out_of(self, head: Head) -> Head:
        """The reverse. The head must not use a feature whose scale is 0."""
        scale = np.where(self.scale > 0, self.scale, 1)
        return Head(head.kernel / scale[:, None], head.bias + self.mean @ head.kernel)


def _in_blocks(matrix: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The rows as float32, a few at a time, since all of them may not fit in memory."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield matrix[rows[start : start + _ROWS_AT_ONCE]].astype(np.float32, copy=False)
