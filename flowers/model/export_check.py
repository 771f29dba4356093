"""Compares an export, in its own runtime, with the run that it came from."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowers.data.images import drawing
from flowers.data.images.decode import decode
from flowers.data.samples import Sample, label_array
from flowers.model import keras_file
from flowers.model.classifier import Classifier
from flowers.model.keras_file import Classify
from flowers.system import console
from flowers.system.keras_types import Model

_TOLERANCES = {False: 0.5, True: 1.5}
"""In log probability, without and with int8. Even a saturated output shows an error there."""
_NEGLIGIBLE = 1e-9
_PROBE_SIZES = ((299, 299), (500, 375), (160, 240), (900, 1200), (320, 240))
_FEWEST_TIMED, _SECONDS_TIMED = 3, 0.2
_MOST_LOST, _LEAST_AGREEMENT = 0.01, 0.8


@dataclass(frozen=True)
class HeldOutScore:
    images: int
    agreement: float
    """The share of them on which the export decides as the run does."""
    figure: float
    """The export's, of the kind that the run quotes."""
    runs_figure: float
    lost: int
    """The images that only the run gets right."""
    gained: int


@dataclass(frozen=True)
class Check:
    difference: float
    """In log probability, on drawn pictures."""
    milliseconds: float
    """For one image of the model's own size."""
    held_out: HeldOutScore | None

    def fault(self, is_int8: bool) -> str | None:
        if not self.difference <= _TOLERANCES[is_int8]:
            return f"disagrees with the run's by {self.difference:.3f} in log probability"
        if (score := self.held_out) is None:
            return None
        # Rounding flips a few close calls each way, so a loss must be more than chance too.
        chance = 2 * math.sqrt(score.lost + score.gained)
        flipped = round((1 - score.agreement) * score.images)
        if score.lost - score.gained > max(_MOST_LOST * score.images, chance) or (
            score.agreement < _LEAST_AGREEMENT and flipped > 4
        ):
            return (
                f"scores {score.figure:.1%} on {score.images:,} held-out images, where the run "
                f"scores {score.runs_figure:.1%}, and disagrees with it on {flipped:,}"
            )
        return None


def check(
    classifier: Classifier, model: Model, exported: Classify, held_out: Sequence[Sample]
) -> Check:
    difference = _difference(classifier, model, exported)
    image = np.zeros((1, *classifier.identity.shape, 3), np.float32)
    times: list[float] = []
    while len(times) < _FEWEST_TIMED or sum(times) < _SECONDS_TIMED:
        began = time.perf_counter()
        exported(image)
        times.append(time.perf_counter() - began)
    score = _score(classifier, exported, held_out) if held_out else None
    return Check(difference, 1000 * min(times), score)


def _difference(classifier: Classifier, model: Model, exported: Classify) -> float:
    """The median, since one picture may lie just where the familiar ends."""
    familiarity, differences = classifier.head.familiarity, []
    parts = model.get_layer(keras_file.BACKBONE), model.get_layer(keras_file.HEAD)
    features_of, probabilities_of = map(keras_file.as_function, parts)
    for picture, size in zip(drawing.one_of_each(), _PROBE_SIZES, strict=True):
        pixels = np.asarray(picture.resize(size))
        features = features_of(_as_batch(decode(pixels, classifier.identity.shape)))
        own, other = probabilities_of(features), exported(_as_batch(pixels))
        difference = np.abs(np.log((own + _NEGLIGIBLE) / (other + _NEGLIGIBLE))).max()
        # Flattening shrinks an error as much as it shrinks the answer.
        differences.append(
            difference / (familiarity.share_kept(features).item() if familiarity else 1)
        )
    return float(np.median(differences))


def _score(classifier: Classifier, exported: Classify, samples: Sequence[Sample]) -> HeldOutScore:
    task, shape = classifier.task, classifier.identity.shape
    labels, runs = (
        label_array(samples, classifier.classes),
        classifier.probabilities(classifier.embed(samples, "cpu")),
    )
    bar = console.progress("Checking", samples, unit=" images")
    own = np.concatenate([exported(_as_batch(decode(one.content(), shape))) for one in bar])
    is_right, was_right = task.is_right(own, labels), task.is_right(runs, labels)
    return HeldOutScore(
        images=len(samples),
        agreement=float(task.is_right(own, task.decide(runs)).mean()),
        figure=task.score(own, labels).value,
        runs_figure=task.score(runs, labels).value,
        lost=int((was_right & ~is_right).sum()),
        gained=int((is_right & ~was_right).sum()),
    )


def _as_batch(pixels: np.ndarray) -> np.ndarray:
    return pixels[None].astype(np.float32)
