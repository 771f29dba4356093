"""Each image has exactly one class. Its label is the index of that class."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from flowers.system.framework import load_keras
from flowers.system.keras_types import Metric, Tensor
from flowers.system.storage import JsonObject
from flowers.training.tasks.intervals import effective_images, wilson_interval
from flowers.training.tasks.task import Score

_TOP_KS = (3, 5)
_CONFIDENCE_BINS = 10


class SingleLabel:
    name = "single_label"
    figure = "accuracy"
    side_figures: Mapping[str, str] = MappingProxyType(
        {"balanced_accuracy": "balanced", "macro_f1": "macro F1"}
    )
    baseline = "Always guessing the commonest class"
    activation = "softmax"

    def class_sizes(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return np.bincount(labels, minlength=classes)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def among_present(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(labels, return_inverse=True)

    def in_words(self, label: np.ndarray, classes: Sequence[str]) -> str:
        return classes[int(label)]

    def targets(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return (labels[:, None] == np.arange(classes)).astype(np.float32)

    def doubted_targets(self, logits: np.ndarray, labels: np.ndarray, doubt: float) -> np.ndarray:
        given = self.targets(labels, logits.shape[1]).astype(np.float64)
        runners_up = self.decide(np.where(given, -np.inf, logits))
        return (1 - doubt) * given + doubt * self.targets(runners_up, logits.shape[1]).astype(float)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1)

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.max(axis=1)

    def is_right(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.decide(scores) == labels

    def disagreement(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return scores.max(axis=1) - _of_label(scores, labels)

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
            "calibration_error": self._calibration_error(probabilities, labels),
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

    def keras_metric(self) -> Metric:
        return load_keras().metrics.SparseCategoricalAccuracy(self.figure)

    def keras_prior_logits(self, shares: Tensor) -> Tensor:
        return load_keras().ops.log(shares + 1e-30)

    def _calibration_error(self, probabilities: np.ndarray, labels: np.ndarray) -> float:
        """The mean gap between confidence and accuracy, over bins of confidence."""
        confidence = self.confidence(probabilities)
        bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
        gaps = np.bincount(bins, confidence - self.is_right(probabilities, labels))
        return float(np.abs(gaps).sum() / len(labels))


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
