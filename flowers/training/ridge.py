"""Where a head starts: ridge regression, with its penalty and features chosen by leave-one-out.

One eigendecomposition of the images' Gram matrix gives every leave-one-out prediction for every
penalty, so choosing needs no held-out images.
"""

import math
from dataclasses import dataclass

import numpy as np

from flowers.audit.sketch import evenly_spaced
from flowers.backbones.architecture import ALL_BLOCKS, FINAL_POOL
from flowers.training.head import Head, LabelledFeatures, Scaling
from flowers.training.tasks import Task

_PENALTIES = 0.025 * 2.0 ** np.arange(11)
_MOST_TO_CHOOSE_ON, _MOST_CLASSES_TO_CHOOSE_ON = 600, 60
_SHARD_SIZES, _IMAGES_A_CLASS = (1000, 3000), 40
_MOST_WITH_COPIES = 1000
"""Copies and views fill the images up to this number. Keras trains on all of them."""
_TOTAL_VARIANCE = 10_000
"""Of the scaled features, whatever their number, so that one learning rate suits every model."""


@dataclass(frozen=True)
class Start:
    head: Head
    scaling: Scaling
    features: str | None
    """Which were chosen: "all_blocks", "final_pool" or "both". None if there was no choice."""
    penalty: float
    boost: np.ndarray
    """For each class, what is added to its logit after training. Only rare classes get much."""


@dataclass(frozen=True)
class _Choice:
    error: float
    features: str | None
    final_share: float
    """Of the variance, the share that goes to the final pool."""
    penalty: float
    left_out: np.ndarray
    """(images, classes): each image's scores from a fit to the others."""


def fit_start(
    train: LabelledFeatures, classes: int, final_width: int | None = None, like: Start | None = None
) -> Start:
    """With `final_width`, it also chooses how far to rely on that many last features.

    With `like`, it keeps that one's choices.
    """
    task, scaling = train.task, Scaling.standardising(train)
    # A copy would vouch for its original, and make the weakest penalty look best.
    originals = train.distinct_rows()
    sample = some_of_each_class(_of_few_classes(originals, train), train, _MOST_TO_CHOOSE_ON)
    features = scaling.apply(train.matrix[sample])
    present, labels = task.among_present(train.labels[sample])
    choices = _choices(task, features, labels, len(present), final_width)
    if like:
        choices = [
            one for one in choices if (one.features, one.penalty) == (like.features, like.penalty)
        ]
    choice = min(choices, key=lambda one: one.error)
    scaling = _shared_out(scaling, features, final_width, choice.final_share)
    calibration = task.calibrate(task.rough_logits(choice.left_out), labels)

    def as_logits(scores: np.ndarray) -> np.ndarray:
        return calibration.apply(task.rough_logits(scores))

    copies = train.rows[~np.isin(train.rows, originals)]
    room_for_copies = max(0, _MOST_WITH_COPIES - len(originals))
    shards = _shards(np.concatenate([originals, copies[:room_for_copies]]), train, classes)
    head = Head(np.zeros((len(scaling.mean), classes), np.float32), np.zeros(classes, np.float32))
    for shard in shards:
        # Averaging tames the noise, so each shard needs only its share of the penalty.
        part = _solve(train, shard, classes, scaling, choice.penalty / len(shards))
        head = Head(head.kernel + part.kernel, head.bias + part.bias)
    slope = as_logits(np.ones(classes, np.float32)) - as_logits(np.zeros(classes, np.float32))
    head = Head(slope * head.kernel / len(shards), as_logits(head.bias / len(shards)))
    sizes = np.maximum(train.class_sizes(classes), 1)
    boost = task.boost(as_logits(choice.left_out), labels, sizes[present])
    rarity = np.log(sizes.max() / sizes).astype(np.float32)
    return Start(
        head, scaling, choice.features, choice.penalty, like.boost if like else boost * rarity
    )


def _shards(rows: np.ndarray, train: LabelledFeatures, classes: int) -> list[np.ndarray]:
    """Solving is cubic, and the mean of the shards' solutions is as accurate as one for all.

    Every class is dealt evenly. A rare one lends its images to several shards, so none lacks it.
    """
    size = int(np.clip(_IMAGES_A_CLASS * classes, *_SHARD_SIZES))
    number = math.ceil(len(rows) / size)
    fewest = max(1, size // (10 * classes))  # Of a class, in each shard.
    shards: list[list[np.ndarray]] = [[] for _ in range(number)]
    strata = train.strata_of(rows)
    for stratum in np.unique(strata):
        members = rows[strata == stratum]
        dealt = np.resize(members, max(len(members), number * min(fewest, len(members))))
        for shard, part in zip(shards, np.array_split(dealt, number), strict=True):
            shard.append(part)
    return [np.concatenate(parts) for parts in shards]


def _of_few_classes(rows: np.ndarray, train: LabelledFeatures) -> np.ndarray:
    """With a thousand classes, a sample of all would leave each image no classmate."""
    sizes = np.bincount(train.strata_of(rows))
    by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return rows[np.isin(train.strata_of(rows), evenly_spaced(by_size, _MOST_CLASSES_TO_CHOOSE_ON))]


def some_of_each_class(
    rows: np.ndarray, train: LabelledFeatures, most: int, power: float = 0.5
) -> np.ndarray:
    """At most so many, from each class in proportion to its size to this power."""
    if len(rows) <= most:
        return rows
    strata = train.strata_of(rows)
    order = np.argsort(strata, kind="stable")
    place_in_class = np.arange(len(rows)) - np.searchsorted(strata[order], strata[order])
    priority = place_in_class / np.bincount(strata)[strata[order]] ** power
    return rows[np.sort(order[np.argsort(priority, kind="stable")[:most]])]


def _choices(
    task: Task, features: np.ndarray, labels: np.ndarray, classes: int, final_width: int | None
) -> list[_Choice]:
    """Each blend of features with each penalty, and its leave-one-out error."""
    early_gram, final_gram = (part @ part.T for part in _early_and_final(features, final_width))
    final_shares: dict[str | None, float] = {None: 1}
    if final_width:
        as_they_are = float(final_gram.trace() / (early_gram.trace() + final_gram.trace() + 1e-12))
        final_shares = {ALL_BLOCKS: as_they_are, "both": 0.5, FINAL_POOL: 1}
    for gram in (early_gram, final_gram):
        gram *= len(gram) / (gram.trace() + 1e-12)  # A mean of 1 on the diagonal.
    targets, strata = task.targets(labels, classes).astype(np.float64), task.strata(labels)
    weights = np.bincount(strata)[strata] ** -task.rare_class_correction
    weights /= weights.mean()
    choices = []
    for name, final_share in final_shares.items():
        gram = (1 - final_share) * early_gram + final_share * final_gram
        for penalty, scores in _left_out(gram, targets, weights):
            error = weights @ np.square(scores - targets).sum(axis=1)
            choices.append(_Choice(error, name, final_share, penalty, scores))
    return choices


def _left_out(
    gram: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> list[tuple[float, np.ndarray]]:
    """For each penalty, every image's scores from a weighted fit to all the others.

    `gram` is (images, images), and the targets and scores are (images, classes). With K the centred
    and weighted Gram matrix and A the inverse of K + penalty, an image's left-out residual is its
    row of A @ targets over its element of A's diagonal, less the part that the intercept explains.
    """
    mean_weights, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
    to_mean = gram @ mean_weights
    centred = gram - to_mean[:, None] - to_mean + mean_weights @ to_mean
    eigenvalues, eigenvectors = np.linalg.eigh(roots * centred * roots.T)
    projected = eigenvectors.T @ (roots * (targets - mean_weights @ targets))
    squares, found = np.square(eigenvectors), []
    for penalty in _PENALTIES.tolist():
        inverse = 1 / (eigenvalues + penalty)
        duals = eigenvectors @ (inverse[:, None] * projected)
        diagonal = squares @ inverse - mean_weights / penalty
        found.append((penalty, targets - duals / (roots * diagonal[:, None])))
    return found


def _shared_out(
    scaling: Scaling, features: np.ndarray, final_width: int | None, final_share: float
) -> Scaling:
    """Rescaled, so that the final pool has its share of `_TOTAL_VARIANCE`."""
    factors = []
    parts = _early_and_final(features, final_width)
    for part, share in zip(parts, (1 - final_share, final_share), strict=True):
        variance = float(np.einsum("ij,ij->", part, part)) / len(part)
        factor = math.sqrt(_TOTAL_VARIANCE * share / variance) if variance else 0
        factors.append(np.full(part.shape[1], factor, np.float32))
    return Scaling(scaling.mean, scaling.scale * np.concatenate(factors))


def _early_and_final(features: np.ndarray, final_width: int | None) -> list[np.ndarray]:
    return np.split(features, [-(final_width or features.shape[1])], axis=1)


def _solve(
    train: LabelledFeatures, rows: np.ndarray, classes: int, scaling: Scaling, penalty: float
) -> Head:
    """Weighted ridge regression on these rows, as a head for unscaled features."""
    labels, strata = train.labels[rows], train.strata_of(rows)
    # A family counts as one image, and a class as much as if none of its images were left out.
    _, family, copies = np.unique(train.families_of(rows), return_inverse=True, return_counts=True)
    weights = 1 / copies[family]
    wanted = np.bincount(train.strata_of(train.rows)) ** (1 - train.task.rare_class_correction)
    weights *= wanted[strata] / np.bincount(strata, weights)[strata]
    weights *= len(copies) / weights.sum()
    mean_weights = (weights / weights.sum()).astype(np.float32)

    features, targets = scaling.apply(train.matrix[rows]), train.task.targets(labels, classes)
    centre, mean_target = mean_weights @ features, mean_weights @ targets
    features -= centre
    gram = (features @ features.T).astype(np.float64)
    gram[np.diag_indices(len(rows))] += _TOTAL_VARIANCE * penalty / weights
    kernel = features.T @ np.linalg.solve(gram, targets - mean_target).astype(np.float32)
    return scaling.folded_into(Head(kernel, mean_target - centre @ kernel))
