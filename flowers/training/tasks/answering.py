"""How often a model is right if it answers only above some confidence."""

import math

import numpy as np

from flowers.system.storage import JsonObject

_POINTS = 20
_PRECISIONS = (0.95, 0.99)
_MISTAKES_TO_TELL = 3
"""A precision takes enough answers for this many mistakes: 60 for 95%, and 300 for 99%."""


def answering(confidence: np.ndarray, is_right: np.ndarray) -> JsonObject:
    """A curve from the surest images to all, and its last point with each of `_PRECISIONS`."""
    order = np.argsort(-confidence, kind="stable")
    confidence = confidence[order].astype(np.float64)
    # No threshold divides images of equal confidence.
    answered = 1 + np.flatnonzero(np.diff(confidence, append=-np.inf))
    precision = np.cumsum(is_right[order])[answered - 1] / answered

    def point(index: int) -> dict[str, float]:
        return {
            "min_confidence": float(confidence[answered[index] - 1]),
            "answered": float(answered[index] / len(confidence)),
            "precision": float(precision[index]),
        }

    def most_answered_with(wanted: float) -> dict[str, float] | None:
        fewest = math.ceil(round(_MISTAKES_TO_TELL / (1 - wanted), 6))
        fitting = np.flatnonzero((precision >= wanted) & (answered >= fewest))
        return point(fitting[-1]) if len(fitting) else None

    steps = np.searchsorted(answered, np.linspace(0, len(confidence), _POINTS + 1)[1:])
    return {
        "curve": [point(index) for index in np.unique(steps)],
        "for_precision": {str(wanted): most_answered_with(wanted) for wanted in _PRECISIONS},
    }
