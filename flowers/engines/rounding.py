"""Rounding weights to integers."""

import numpy as np


def round_keeping_sums(values: np.ndarray) -> np.ndarray:
    """Each sum along the last axis stays as it is: what is common to the inputs responds to it."""
    rounded = np.round(values)
    excess = np.round((rounded - values).sum(axis=-1, keepdims=True))
    # The values that were rounded furthest towards the excess are rounded the other way instead.
    rank = np.argsort(np.argsort((values - rounded) * np.sign(excess)))
    return rounded - np.sign(excess) * (rank < np.abs(excess))
