"""An image has any number of the classes, or none. Its label is a row of 0 and 1."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from flowers.system.framework import load_keras
from flowers.system.keras_types import Metric, Tensor
from flowers.system.storage import JsonObject
from flowers.training.tasks.answering import answering
from flowers.training.tasks.intervals import calibration_error, effective_images, wilson_interval
from flowers.training.tasks.task import Calibration, Score

_USUAL_SHARPNESS, _LOGIT_SPREAD = 10, 3
_FEWEST_TO_CALIBRATE = 30
"""Of the images with each label, and of those without it."""
_MOST_TO_CALIBRATE_ON = 20_000
_SLOPES = (0.25, 4.0)
_SLOPE_PRIOR, _SHIFT_PRIOR = 2.0, 0.3
"""They hold a rare label's calibration near to no change."""
_LOWEST_THRESHOLD, _USUAL_THRESHOLD = 0.2, 0.5


class MultiLabel:
    name = "multi_label"
    figure = "mean_average_precision"
    side_figures: Mapping[str, str] = MappingProxyType(
        {"macro_f1": "macro F1", "exact_match": "all labels right"}
    )
    baseline = "Guessing at random"
    activation = "sigmoid"
    rare_class_correction = 0.0  # Each label's threshold does that.
    images_to_calibrate = 3000

    def __init__(self, thresholds: np.ndarray | None = None) -> None:
        self.thresholds = thresholds
        self._cuts = _USUAL_THRESHOLD if thresholds is None else thresholds

    def class_sizes(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return labels.sum(axis=0, dtype=np.int64)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """An image's rarest label. Those with none form a stratum of their own."""
        rarest_first = np.argsort(labels.sum(axis=0), kind="stable")
        rarest = rarest_first[labels[:, rarest_first].argmax(axis=1)]
        return np.where(labels.any(axis=1), rarest, labels.shape[1])

    def among_present(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A label that no image has is still one that each is known to lack."""
        return np.arange(labels.shape[1]), labels

    def names(self, label: np.ndarray, classes: Sequence[str]) -> list[str]:
        return [classes[index] for index in np.flatnonzero(label).tolist()]

    def targets(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return labels.astype(np.float32)

    def rough_logits(self, scores: np.ndarray) -> np.ndarray:
        return _USUAL_SHARPNESS * (scores - 0.5)

    def calibrate(self, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        """For each label, Platt's slope and shift, and then a threshold.

        With calibrated probabilities, the threshold that gives the best F1 is half of that F1
        (Lipton et al., 2014). That is far steadier than the best cut in a small sample.
        """
        logits, labels = logits[:_MOST_TO_CALIBRATE_ON], labels[:_MOST_TO_CALIBRATE_ON]
        slopes, shifts = np.ones(logits.shape[1], np.float32), np.zeros(logits.shape[1], np.float32)
        thresholds = np.full(logits.shape[1], _USUAL_THRESHOLD)
        for index in np.flatnonzero(labels.any(axis=0)):
            own, has_it = logits[:, index].astype(np.float64), labels[:, index] > 0
            slopes[index], shifts[index] = _platt(own, has_it)
            precision, recall = _precision_and_recall(own, has_it)
            best_f1 = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
            thresholds[index] = round(max(_LOWEST_THRESHOLD, best_f1 / 2), 4)
        return Calibration(MultiLabel(thresholds), 1 / slopes, shifts)

    def can_calibrate_on(self, labels: np.ndarray) -> bool:
        sizes = labels.sum(axis=0, dtype=np.int64)
        has_enough = np.minimum(sizes, len(labels) - sizes).min() >= _FEWEST_TO_CALIBRATE
        return bool(has_enough) or len(labels) >= self.images_to_calibrate

    def boost(self, logits: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> float:
        return 0.0

    def unfamiliar_logits(self, sizes: np.ndarray, images: int) -> np.ndarray:
        """Those of each label's share of the images."""
        return np.log((sizes + 0.5) / (images - sizes + 0.5)).astype(np.float32)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return (scores >= self._cuts).astype(np.uint8)

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """That every label is decided rightly, taking them as independent."""
        return np.where(self.decide(probabilities), probabilities, 1 - probabilities).prod(axis=1)

    def is_right(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (self.decide(scores) == labels).all(axis=1)

    def second_opinion(
        self, scores: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # A regression shrinks its scores towards each label's share, so no one cut suits them.
        spreads = np.maximum(scores.std(axis=0), 1e-6)
        logits = _LOGIT_SPREAD * (scores - scores.mean(axis=0)) / spreads
        probabilities = sigmoid(self.calibrate(logits, labels).apply(logits))
        suggested = (probabilities >= _USUAL_THRESHOLD).astype(np.uint8)
        suggested[:, ~labels.any(axis=0)] = 0
        return suggested, (np.abs(2 * probabilities - 1) * (suggested != labels)).max(axis=1)

    def score(self, probabilities: np.ndarray, labels: np.ndarray) -> Score:
        precisions = _average_precisions(probabilities, labels)[labels.any(axis=0)]
        of_labels = np.where(labels, probabilities, 1 - probabilities)
        loss = -np.log(np.maximum(of_labels, 1e-7)).sum(axis=1).mean()
        return Score(float(precisions.mean()) if len(precisions) else 0.0, float(loss))

    def confusion(self, probabilities: np.ndarray, labels: np.ndarray) -> None:
        return None

    def measure(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        classes: Sequence[str],
        families: np.ndarray | None = None,
    ) -> JsonObject:
        score, decided = self.score(probabilities, labels), self.decide(probabilities)
        right, present, predicted = (
            self.class_sizes(flags, len(classes)) for flags in (decided & labels, labels, decided)
        )
        figures = {
            "precision": right / np.maximum(predicted, 1),
            "recall": right / np.maximum(present, 1),
            "f1": 2 * right / np.maximum(present + predicted, 1),
            "average_precision": _average_precisions(probabilities, labels),
        }
        independent = 1.0 if families is None else effective_images(families) / len(labels)
        return {
            "mean_average_precision": score.value,
            "interval": _interval(score.value, independent * present[present > 0]),
            "images": len(labels),
            "baseline_mean_average_precision": _mean(present[present > 0] / len(labels)),
            "macro_f1": _mean(figures["f1"][present + predicted > 0]),
            "exact_match": float(self.is_right(probabilities, labels).mean()),
            "loss": score.loss,
            "calibration_error": calibration_error(probabilities.ravel(), labels.ravel()),
            "answering": answering(
                self.confidence(probabilities), self.is_right(probabilities, labels)
            ),
            "by_class": {
                name: {
                    **{key: float(values[index]) for key, values in figures.items()},
                    "images": int(present[index]),
                }
                for index, name in enumerate(classes)
            },
        }

    def keras_loss(self, labels: Tensor, logits: Tensor) -> Tensor:
        ops = load_keras().ops
        losses = ops.binary_crossentropy(ops.cast(labels, "float32"), logits, from_logits=True)
        return ops.mean(ops.sum(losses, axis=1))

    def keras_metric(self, classes: int) -> Metric:
        return load_keras().metrics.AUC(
            50, "PR", name=self.figure, multi_label=True, num_labels=classes, from_logits=True
        )

    def keras_prior_logits(self, shares: Tensor) -> Tensor:
        return load_keras().ops.zeros_like(shares)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else 0.0


def _platt(logits: np.ndarray, has_it: np.ndarray) -> tuple[float, float]:
    """The slope and shift that make one label likeliest, by Newton's method with short steps."""
    positives, negatives = has_it.sum(), (~has_it).sum()
    targets = np.where(has_it, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    inputs = np.stack([np.clip(logits, -50, 50), np.ones_like(logits)], axis=1)
    unchanged, priors = np.array([1.0, 0.0]), np.array([_SLOPE_PRIOR, _SHIFT_PRIOR])
    line = unchanged.copy()
    for _ in range(50):
        fitted = sigmoid(inputs @ line)
        gradient = inputs.T @ (fitted - targets) + priors * (line - unchanged)
        curvature = (inputs.T * (fitted * (1 - fitted))) @ inputs + np.diag(priors)
        is_held = (line[0] <= _SLOPES[0] and gradient[0] > 0) or (
            line[0] >= _SLOPES[1] and gradient[0] < 0
        )
        if is_held:
            step = np.array([0, gradient[1] / curvature[1, 1]])
        else:
            step = np.linalg.solve(curvature, gradient)
        line -= step / max(1, 4 * abs(step[0]), abs(step[1]))
        line[0] = np.clip(line[0], *_SLOPES)
        if np.abs(step).max() < 1e-4:
            break
    return line[0], line[1]


def _precision_and_recall(scores: np.ndarray, has_it: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each distinct score as the threshold, from the highest down."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    found = np.cumsum(has_it[order])[ends]
    return found / (ends + 1), found / max(1, has_it.sum())


def _average_precisions(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each label, its precision averaged over its recall. It is 0 if no image has the label."""
    curves = map(_precision_and_recall, probabilities.T, labels.T > 0)
    return np.array([precision @ np.diff(recall, prepend=0) for precision, recall in curves])


def _interval(mean: float, positives: np.ndarray) -> list[float]:
    """A label's average precision is about as uncertain as a share of the images that have it
    (Boyd et al., 2013)."""
    if not len(positives):
        return [0.0, 1.0]
    return wilson_interval(mean, len(positives) ** 2 / float((1 / positives).sum()))
