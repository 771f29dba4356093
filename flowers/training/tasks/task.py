"""What every task offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from flowers.data.samples import TAG_SEPARATOR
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


FEWEST_TO_CHOOSE = 50
"""With fewer validation images than this, their verdict is mostly luck."""


@dataclass(frozen=True)
class Calibration:
    """It turns logits into `logits / temperature + shift`, so that 90% is right nine times in ten.

    Each of the two is one number, or has one for each class.
    """

    task: "Task"
    """It decides as the calibration found best."""
    temperature: float | np.ndarray = 1.0
    shift: float | np.ndarray = 0.0

    def apply(self, logits: np.ndarray) -> np.ndarray:
        return logits / self.temperature + self.shift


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

    rare_class_correction: float
    """How far training goes towards making all classes equally likely, from 0 to 1."""
    images_to_calibrate: int
    """No further fold is run for a calibration once so many distinct images are held out."""
    thresholds: np.ndarray | None
    """For each class, the probability from which it is predicted, if the task decides so."""

    def class_sizes(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """The number of images that have each class."""

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """For each image, a number for the class by which it is sampled and weighted."""

    def among_present(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the classes that occur, and the labels as if there were no others."""

    def names(self, label: np.ndarray, classes: Sequence[str]) -> list[str]:
        """The classes of one image's label."""

    def targets(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """The probabilities that a perfect model would give, as float32."""

    def rough_logits(self, scores: np.ndarray) -> np.ndarray:
        """From a regression's scores, which run from about 0 to 1. It must be linear."""

    def calibrate(self, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        """From the logits of held-out images."""

    def can_calibrate_on(self, labels: np.ndarray) -> bool:
        """Whether these held-out images are enough."""

    def boost(self, logits: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> float:
        """How much of the logarithm of its rarity each class's logit can gain at little cost.

        `logits` and `labels` are of held-out images, and `sizes` of the classes in training.
        """

    def unfamiliar_logits(self, sizes: np.ndarray, images: int) -> np.ndarray:
        """Those of a picture unlike all of so many training images, whose classes have `sizes`."""

    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """The labels that these probabilities predict."""

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """For each image, the probability that the decision is right."""

    def is_right(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each image, whether the decision is its label."""

    def second_opinion(
        self, scores: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labels that a regression's left-out scores suggest, and how far each leads the
        image's own: from 0, if they are the same, to about 1."""

    def score(self, probabilities: np.ndarray, labels: np.ndarray) -> Score: ...

    def confusion(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
        """Counts with true classes down and predicted ones across, if an image has one of each."""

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

    def keras_metric(self, classes: int) -> Metric:
        """It follows the figure during training, under that name."""

    def keras_prior_logits(self, shares: Tensor) -> Tensor:
        """What training adds to the logits for each class's share of the labels, and then drops."""


def in_words(task: Task, label: np.ndarray, classes: Sequence[str]) -> str:
    """One image's label as a table's cell. It is empty for an image with none."""
    return TAG_SEPARATOR.join(sorted(task.names(label, classes)))
