"""Temperature scaling, so that a confidence of 90% is right about nine times in ten."""

import numpy as np

from flowers.training.head import softmax

BOUNDS = (0.25, 4.0)
_MOST_ROWS = 5000


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature at which held-out predictions are likeliest."""
    logits, labels = logits[:_MOST_ROWS].astype(np.float64), labels[:_MOST_ROWS]
    if not len(labels):
        return 1.0
    rows = np.arange(len(labels))
    others = logits.copy()
    others[rows, labels] = -np.inf
    # Laplace's rule: n right answers out of n don't prove more than (n + 1) / (n + 2).
    doubt = 1 / (len(labels) + 2)
    target = (1 - doubt) * logits[rows, labels] + doubt * others.max(axis=1)
    low, high = np.log(BOUNDS)
    for _ in range(20):  # The loss is convex, so bisect on the sign of its slope.
        middle = (low + high) / 2
        expected = (softmax(logits / np.exp(middle)) * logits).sum(axis=1)
        low, high = (middle, high) if (expected - target).sum() > 0 else (low, middle)
    return float(np.exp((low + high) / 2))
