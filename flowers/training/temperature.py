"""Temperature scaling, so that a confidence of 90% is right about nine times in ten."""

import numpy as np

from flowers.training.tasks import Task

BOUNDS = (0.25, 4.0)
_MOST_ROWS = 5000


def fit_temperature(task: Task, logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of these held-out logits, (images, classes), that makes the labels likeliest."""
    logits, labels = logits[:_MOST_ROWS].astype(np.float64), labels[:_MOST_ROWS]
    if not len(labels):
        return 1.0
    # Laplace's rule: n right answers out of n don't prove more than (n + 1) / (n + 2).
    targets = task.doubted_targets(logits, labels, doubt=1 / (len(labels) + 2))
    wanted = (targets * logits).sum(axis=1)
    low, high = np.log(BOUNDS)
    for _ in range(20):  # The loss is convex, so bisect on the sign of its slope.
        middle = (low + high) / 2
        expected = (task.probabilities(logits / np.exp(middle)) * logits).sum(axis=1)
        is_too_sure = (expected - wanted).sum() > 0
        if is_too_sure:
            low = middle
        else:
            high = middle
    return float(np.exp((low + high) / 2))
