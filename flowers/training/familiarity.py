"""How like the training images a picture is, and the flattening of its logits if it isn't."""

from dataclasses import dataclass

import numpy as np

from flowers.training.tasks.multi_label import sigmoid

LEAST_KEPT = 0.005
"""Of any picture's logits, so that its likeliest class stays the same."""


@dataclass(frozen=True)
class Nearness:
    """A Mahalanobis distance to the nearest class, negated and multiplied out into matrices."""

    basis: np.ndarray
    """(features, rank), for that many of the last features."""
    centres: np.ndarray
    """(rank, classes)."""
    offsets: np.ndarray
    """(classes,)."""
    curvatures: np.ndarray
    """(rank,)."""

    def of(self, features: np.ndarray) -> np.ndarray:
        """(images,) from (images, width)."""
        place = directions(features[:, -len(self.basis) :]) @ self.basis
        return (place @ self.centres + self.offsets).max(axis=1) + place**2 @ self.curvatures


@dataclass(frozen=True)
class Familiarity(Nearness):
    """Its nearness is scaled into the log odds that a picture is familiar."""

    gain: np.ndarray
    """A number a little over 1, with which familiar pictures keep their confidence on average."""
    prior: np.ndarray
    """The logits of a picture that is wholly unfamiliar."""
    mean: np.ndarray
    scale: np.ndarray
    """These two standardise the features of the training images."""

    def share_kept(self, features: np.ndarray) -> np.ndarray:
        """(images, 1)."""
        return self.gain * share_at(self.of(features))[:, None]

    def flattened(self, logits: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.prior + self.share_kept(features) * (logits - self.prior)


def share_at(log_odds: np.ndarray) -> np.ndarray:
    return LEAST_KEPT + (1 - LEAST_KEPT) * sigmoid(log_odds)


def directions(features: np.ndarray) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-6)
