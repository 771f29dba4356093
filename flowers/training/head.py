"""A trained head: a linear map from bottleneck features to class scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Examples:
    """Some rows of a feature matrix. `labels` has an element for every row of the matrix."""

    matrix: np.ndarray
    labels: np.ndarray
    rows: np.ndarray

    def loaded(self) -> "Examples":
        """Converted to float32 once, if they are few: that takes longer than scoring them."""
        if len(self.rows) > 4 * _ROWS_AT_ONCE:
            return self
        matrix = self.matrix[self.rows].astype(np.float32)
        return Examples(matrix, self.labels[self.rows], np.arange(len(self.rows)))


@dataclass(frozen=True)
class Score:
    accuracy: float
    loss: float

    @property
    def rank(self) -> tuple[float, float]:
        """Higher is better: by accuracy, then loss."""
        return self.accuracy, -self.loss

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> "Score":
        of_truth = np.maximum(probabilities[np.arange(len(labels)), labels], 1e-12)
        accuracy = np.mean(probabilities.argmax(axis=1) == labels)
        return cls(float(accuracy), float(-np.log(of_truth).mean()))


@dataclass(frozen=True)
class Head:
    kernel: np.ndarray
    bias: np.ndarray

    def logits(self, matrix: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(len(matrix)) if rows is None else rows
        blocks = [block @ self.kernel + self.bias for block in _in_blocks(matrix, rows)]
        return np.concatenate(blocks) if blocks else np.empty((0, len(self.bias)), np.float32)

    def probabilities(self, matrix: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return softmax(self.logits(matrix, rows))

    def scaled(self, factor: float) -> "Head":
        return Head(self.kernel * factor, self.bias * factor)

    def score(self, examples: Examples) -> Score:
        probabilities = self.probabilities(examples.matrix, examples.rows)
        return Score.of(probabilities, examples.labels[examples.rows])

    def save(self, path: Path) -> None:
        np.savez(path, kernel=self.kernel, bias=self.bias)

    @classmethod
    def load(cls, path: Path) -> "Head":
        with np.load(path) as stored:
            return cls(stored["kernel"], stored["bias"])


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def _in_blocks(matrix: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The rows as float32, a few at a time, since all of them may not fit in memory."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield matrix[rows[start : start + _ROWS_AT_ONCE]].astype(np.float32, copy=False)
