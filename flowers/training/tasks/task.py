"""What every task offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from flowers.system.keras_types import Metric, Tensor
from flowers.system.storage import JsonObject


@dataclass(frozen=True)
class Score:
    value: float
    """Of the task's `figure`. Higher is better."""
    loss: float

    @property
    def rank(self) -> tuple[float, float]:
        """Higher is better: by the figure, and then by the lower loss."""
        return self.value, -self.loss


class Task(Protocol):
    """`labels` has an element for each image, in a form that only the task looks into.

    Logits, scores, probabilities and targets are float (images, classes).
    """

    name: str
    """As metrics.json has it."""
    figure: str
    """The key in `measure` that ranks models. Its `interval` and `baseline_...` go with it."""
    side_figures: Mapping[str, str]
    """The other keys that are shown beside it, with their headings."""
    baseline: str
    """In words, what scores the baseline."""
    activation: str
    """The last layer's, by its name in Keras."""

    def class_sizes(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """The number of images that have each class."""

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """For each image, the index of the one class by which it is sampled and weighted."""

    def among_present(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the classes that occur, and the labels as if there were no others."""

    def in_words(self, label: np.ndarray, classes: Sequence[str]) -> str:
        """One image's label, as tables and pages show it."""

    def targets(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """The probabilities that a perfect model would give, as float32."""

    def doubted_targets(self, logits: np.ndarray, labels: np.ndarray, doubt: float) -> np.ndarray:
        """The targets, if this share of the labels may be wrong in the most likely way."""

    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """The labels that these logits or probabilities predict."""

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """For each image, the probability that the decision is right."""

    def is_right(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each image, whether the decision is its label."""

    def disagreement(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each image, how far the decision leads its label. That is 0 if they are the same."""

    def score(self, probabilities: np.ndarray, labels: np.ndarray) -> Score: ...

    def confusion(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Counts of (classes, classes), with true classes down and predicted classes across."""

    def measure(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        classes: Sequence[str],
        families: np.ndarray | None = None,
    ) -> JsonObject:
        """All the figures of one score in metrics.json.

        `families` has the same number for images that are copies, which widens the interval.
        """

    def keras_loss(self, labels: Tensor, logits: Tensor) -> Tensor:
        """The mean over a batch."""

    def keras_metric(self) -> Metric:
        """It follows the figure during training, under that name."""

    def keras_prior_logits(self, shares: Tensor) -> Tensor:
        """The logits of a model that knows only each class's share of the images."""
