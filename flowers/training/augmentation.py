"""Finds out from the training images which changes leave their classes as they are.

Some of them are mirrored, cropped and brightened, and each is scored by a ridge regression on the
others. If a class loses much of its score, the change says something about the class.
"""

import numpy as np

from flowers.data.images.views import ALL_CHANGES, CROP, View
from flowers.data.samples import TRAIN
from flowers.features.extraction import extract_again, viewed
from flowers.system import console
from flowers.training.head import Scaling
from flowers.training.prepared import Prepared
from flowers.training.ridge import some_of_each_class

_MOST_TO_FIT, _PENALTY = 800, 0.2
_TRIED_A_CLASS, _TRIED = 5, (80, 400)
_MOST_LOST, _MOST_LOST_BY_A_CROP = 0.4, 0.5
"""Of the score that a class's images have above a guess. A harmless crop costs some of it."""
_STANDARD_ERRORS, _LEAST_SCORE = 3, 0.1


def harmless_changes(data: Prepared) -> frozenset[str]:
    train, classes = data.augmented(data.selection.rows(TRAIN)), data.selection.classes
    rows = some_of_each_class(train.distinct_rows(), train, _MOST_TO_FIT)
    number = int(np.clip(_TRIED_A_CLASS * len(classes), *_TRIED))
    tried = np.flatnonzero(np.isin(rows, some_of_each_class(rows, train, number, power=0)))
    scaling, targets = (
        Scaling.standardising(train),
        data.task.targets(train.labels[rows], len(classes)),
    )
    judge = _LeftOut(scaling.apply(train.matrix[rows]), targets, tried)
    before = judge.scores(scaling.apply(train.matrix[rows[tried]]))
    entries = [data.selection.entries[row] for row in rows[tried]]
    harmless = set()
    for change in sorted(ALL_CHANGES):
        changed = [viewed(one, View.showing(change, one.content_hash)) for one in entries]
        after = judge.scores(scaling.apply(extract_again(changed, data.engine).matrix))
        most_lost = _MOST_LOST_BY_A_CROP if change == CROP else _MOST_LOST
        if spoilt := _spoilt_classes(before, after, targets[tried] > 0, most_lost):
            names = console.first_few((classes[index] for index in spoilt), 3)
            console.say(f"Augmenting without the {change}, which changes the class of {names}.")
        else:
            harmless.add(change)
    return frozenset(harmless)


class _LeftOut:
    """Scores a version of each tried image by a fit to all images but that one."""

    def __init__(self, features: np.ndarray, targets: np.ndarray, tried: np.ndarray) -> None:
        self._centre, self._tried = features.mean(axis=0), tried
        self._features = features - self._centre
        gram = (self._features @ self._features.T).astype(np.float64)
        # A large constant in the kernel stands for an intercept.
        size = gram.diagonal().mean() + 1e-9
        self._constant = 100 * size
        self._inverse = np.linalg.inv(gram + self._constant + _PENALTY * size * np.eye(len(gram)))
        self._shares = targets.mean(axis=0)
        self._duals = self._inverse @ targets

    def scores(self, versions: np.ndarray) -> np.ndarray:
        """(tried, classes), above each class's share of the images."""
        kernel = (versions - self._centre) @ self._features.T + self._constant
        own_rows = self._inverse[self._tried]
        own_part = (kernel * own_rows).sum(axis=1) / self._inverse.diagonal()[self._tried]
        return kernel @ self._duals - own_part[:, None] * self._duals[self._tried] - self._shares


def _spoilt_classes(
    before: np.ndarray, after: np.ndarray, has_class: np.ndarray, most_lost: float
) -> list[int]:
    """Each class is judged by itself, since only `b` and `d` may be mirror images. With few images
    a class, only all of them together can show it."""

    def is_spoilt(scores: np.ndarray, changed: np.ndarray) -> bool:
        losses = scores - changed
        if len(losses) < 3:
            return False
        is_certain = losses.mean() > _STANDARD_ERRORS * losses.std(ddof=1) / np.sqrt(len(losses))
        return bool(is_certain and losses.mean() > most_lost * max(scores.mean(), _LEAST_SCORE))

    classes = range(has_class.shape[1])
    if is_spoilt(before[has_class], after[has_class]):
        return list(classes)
    return [i for i in classes if is_spoilt(before[has_class[:, i], i], after[has_class[:, i], i])]
