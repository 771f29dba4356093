"""Each image has exactly one class. Its label is the index of that class."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from flowers.system.framework import load_keras
from flowers.system.keras_types import Metric, Tensor
from flowers.system.storage import JsonObject
from flowers.training.tasks.answering import answering
from flowers.training.tasks.intervals import calibration_error, effective_images, wilson_interval
from flowers.training.tasks.task import FEWEST_TO_CHOOSE, Calibration, Score

_TOP_KS = (3, 5)
_TEMPERATURES = (0.25, 4.0)
_MOST_TO_CALIBRATE_ON = 5000
_USUAL_SHARPNESS = 8
_BOOSTS = np.linspace(0, 1, 9)
_PRICE_OF_RARE_CLASSES = 0.006
"""The share of right answers that may be given up to favour rare classes."""


class SingleLabel:
    name = "single_label"
    figure = "accuracy"
    side_figures: Mapping[str, str] = MappingProxyType(
        {"balanced_accuracy": "balanced", "macro_f1": "macro F1"}
    )
    baseline = "Always guessing the commonest class"
    activation = "softmax"
    rare_class_correction = 0.5  # At 1, rare classes win too often.
    images_to_calibrate = 300
    thresholds: np.ndarray | None = None

    def class_sizes(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return np.bincount(labels, minlength=classes)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def among_present(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(labels, return_inverse=True)

    def names(self, label: np.ndarray, classes: Sequence[str]) -> list[str]:
        return [classes[int(label)]]

    def targets(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return (labels[:, None] == np.arange(classes)).astype(np.float32)

    def rough_logits(self, scores: np.ndarray) -> np.ndarray:
        return _USUAL_SHARPNESS * scores

    def calibrate(self, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        """The one temperature that makes the labels likeliest."""
        logits = logits[:_MOST_TO_CALIBRATE_ON].astype(np.float64)
        if not len(logits):
            return Calibration(self)
        wanted = (self._doubted_targets(logits, labels[: len(logits)]) * logits).sum(axis=1)
        low, high = np.log(_TEMPERATURES)
        for _ in range(20):  # The loss is convex, so bisect on the sign of its slope.
            middle = (low + high) / 2
            expected = (self.probabilities(logits / np.exp(middle)) * logits).sum(axis=1)
            is_too_sure = (expected - wanted).sum() > 0
            if is_too_sure:
                low = middle
            else:
                high = middle
        return Calibration(self, float(np.exp((low + high) / 2)))

    def _doubted_targets(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Laplace's rule: n right answers out of n don't prove more than (n + 1) / (n + 2)."""
        doubt = 1 / (len(labels) + 2)
        given = self.targets(labels, logits.shape[1]).astype(np.float64)
        runners_up = self.decide(np.where(given, -np.inf, logits))
        return (1 - doubt) * given + doubt * self.targets(runners_up, logits.shape[1]).astype(float)

    def can_calibrate_on(self, labels: np.ndarray) -> bool:
        return len(labels) >= FEWEST_TO_CHOOSE

    def boost(self, logits: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> float:
        """It is nearly free for a class that stands apart, and dear for one that shades into a
        common one."""
        rarity = np.log(sizes.max() / sizes)
        # A sample may have more than its share of rare classes, which these weights undo.
        weights = (sizes / np.bincount(labels))[labels] / sizes.sum()
        shares_right = np.array(
            [weights @ self.is_right(logits + step * rarity, labels) for step in _BOOSTS]
        )
        affordable = np.flatnonzero(shares_right >= shares_right.max() - _PRICE_OF_RARE_CLASSES)
        return float(_BOOSTS[affordable[-1]])

    def unfamiliar_logits(self, sizes: np.ndarray, images: int) -> np.ndarray:
        return np.zeros(len(sizes), np.float32)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1)

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.max(axis=1)

    def is_right(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.decide(scores) == labels

    def second_opinion(
        self, scores: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.decide(scores), scores.max(axis=1) - _of_label(scores, labels)

    def score(self, probabilities: np.ndarray, labels: np.ndarray) -> Score:
        accuracy = self.is_right(probabilities, labels).mean()
        loss = -np.log(np.maximum(_of_label(probabilities, labels), 1e-12)).mean()
        return Score(float(accuracy), float(loss))

    def confusion(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        classes = probabilities.shape[1]
        cells = labels.astype(np.int64) * classes + self.decide(probabilities)
        return np.bincount(cells, minlength=classes * classes).reshape(classes, classes)

    def measure(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        classes: Sequence[str],
        families: np.ndarray | None = None,
    ) -> JsonObject:
        score, counts = self.score(probabilities, labels), self.confusion(probabilities, labels)
        right, present, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
        recall = right / np.maximum(present, 1)
        precision = right / np.maximum(predicted, 1)
        f1 = 2 * right / np.maximum(present + predicted, 1)
        independent = len(labels) if families is None else effective_images(families)
        return {
            "accuracy": score.value,
            "interval": wilson_interval(score.value, independent),
            "images": len(labels),
            "baseline_accuracy": float(present.max() / len(labels)),
            "macro_f1": float(f1[present + predicted > 0].mean()),
            "balanced_accuracy": float(recall[present > 0].mean()),
            **_top_k_accuracies(probabilities, labels),
            "loss": score.loss,
            "calibration_error": calibration_error(
                self.confidence(probabilities), self.is_right(probabilities, labels)
            ),
            "answering": answering(
                self.confidence(probabilities), self.is_right(probabilities, labels)
            ),
            "by_class": {
                name: {
                    "precision": float(precision[index]),
                    "recall": float(recall[index]),
                    "f1": float(f1[index]),
                    "images": int(present[index]),
                }
                for index, name in enumerate(classes)
            },
        }

    def keras_loss(self, labels: Tensor, logits: Tensor) -> Tensor:
        ops = load_keras().ops
        targets = ops.one_hot(labels, logits.shape[-1])
        return -ops.mean(ops.sum(targets * ops.log_softmax(logits), axis=1))

    def keras_metric(self, classes: int) -> Metric:
        return load_keras().metrics.SparseCategoricalAccuracy(self.figure)

    def keras_prior_logits(self, shares: Tensor) -> Tensor:
        return self.rare_class_correction * load_keras().ops.log(shares + 1e-30)


def _of_label(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return scores[np.arange(len(labels)), labels]


def _top_k_accuracies(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Only where there are at least twice as many classes as guesses."""
    likelier_classes = (probabilities > _of_label(probabilities, labels)[:, None]).sum(axis=1)
    return {
        f"top_{k}_accuracy": float(np.mean(likelier_classes < k))
        for k in _TOP_KS
        if 2 * k <= probabilities.shape[1]
    }
