"""The figures that describe a set of predictions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from flowers.training.head import Score

_Z_95 = 1.959964
_TOP_KS = (3, 5)
_CONFIDENCE_BINS = 10


def measure(
    probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    families: np.ndarray | None = None,
) -> dict[str, Any]:
    """`families` has the same number for images that are copies, which widens the interval."""
    score, counts = Score.of(probabilities, labels), confusion(probabilities, labels)
    right, support, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    recall, precision = right / np.maximum(support, 1), right / np.maximum(predicted, 1)
    f1 = 2 * right / np.maximum(support + predicted, 1)
    independent = len(labels) if families is None else _effective_number(families)
    rank = (probabilities > probabilities[np.arange(len(labels)), labels, None]).sum(axis=1)
    return {
        "accuracy": score.accuracy,
        "interval": wilson_interval(score.accuracy, independent),
        "images": len(labels),
        "baseline_accuracy": float(support.max() / len(labels)),
        "macro_f1": float(f1[support + predicted > 0].mean()),
        "balanced_accuracy": float(recall[support > 0].mean()),
        **{f"top_{k}_accuracy": float(np.mean(rank < k)) for k in _TOP_KS if 2 * k <= len(classes)},
        "loss": score.loss,
        "calibration_error": _calibration_error(probabilities, labels),
        "by_class": {
            name: {
                "precision": float(precision[index]),
                "recall": float(recall[index]),
                "f1": float(f1[index]),
                "images": int(support[index]),
            }
            for index, name in enumerate(classes)
        },
    }


def confusion(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """True classes down, predicted classes across."""
    size = probabilities.shape[1]
    cells = labels.astype(np.int64) * size + probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def wilson_interval(accuracy: float, number: float) -> list[float]:
    """95%. Unlike the normal approximation, it holds for few images and near 100%."""
    weight = _Z_95**2 / number
    centre = (accuracy + weight / 2) / (1 + weight)
    half = math.sqrt(weight * accuracy * (1 - accuracy) + weight**2 / 4) / (1 + weight)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def _effective_number(families: np.ndarray) -> float:
    """So many independent images say as much, if a family is all right or all wrong (Kish)."""
    sizes = np.unique(families, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def _calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of confidence."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    gaps = np.bincount(bins, confidence - (probabilities.argmax(axis=1) == labels))
    return float(np.abs(gaps).sum() / len(labels))
