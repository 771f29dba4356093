"""How uncertain a share of right answers is, and how well confidences foretell it."""

import math

import numpy as np

_Z_95 = 1.959964
_CONFIDENCE_BINS = 10


def wilson_interval(share: float, images: float) -> list[float]:
    """95%. Unlike the normal approximation, it holds for few images and near 100%."""
    weight = _Z_95**2 / images
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def effective_images(families: np.ndarray) -> float:
    """How many independent images say as much, if a family is all right or all wrong (Kish)."""
    _, sizes = np.unique(families, return_counts=True)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and the share of right answers, over bins of confidence."""
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(confidence))
