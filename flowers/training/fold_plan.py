"""Whether a run cross-validates, and on which images."""

from dataclasses import dataclass

from flowers.data.samples import SPLITS, TEST, TRAIN, VALIDATION
from flowers.settings import Settings
from flowers.training.bottleneck import FEWEST_TO_CHOOSE
from flowers.training.prepared import Prepared

FEWEST_FOR_A_HEADLINE = 100
"""With fewer held-out images than this, an accuracy is uncertain by more than about 6 points."""
_DEFAULT_FOLDS, _CALIBRATION_FOLDS = 5, 3
_ENOUGH_DISTINCT_IMAGES = 300


@dataclass(frozen=True)
class FoldPlan:
    splits: tuple[str, ...]
    number: int
    enough: int | None = None
    """If set, no further fold is run once so many distinct images have been held out."""


def for_score(data: Prepared, settings: Settings, role: str) -> FoldPlan | None:
    """A sweep ranks its trials without the test images, and its winner repeats that."""
    asked = settings.split.folds
    if asked:
        return FoldPlan(_mixable(data, SPLITS if role == "run" else (TRAIN, VALIDATION)), asked)
    if asked == 0 or settings.train.blocks:
        return None
    if role == "trial":
        is_spoilt = data.is_mostly_copies(VALIDATION)
        if is_spoilt and len(data.clean_rows(VALIDATION)) < FEWEST_TO_CHOOSE:
            return _in_place_of(VALIDATION, data, (TRAIN, VALIDATION))
        return None
    own = data.selection.own_splits if role == "run" else data.selection.own_splits & {TEST}
    if any(len(data.clean_rows(split)) for split in own):
        return None
    held_out = TEST if len(data.selection.rows(TEST)) or role == "winner" else VALIDATION
    is_small = role == "run" and len(data.clean_rows(held_out)) < FEWEST_FOR_A_HEADLINE
    if is_small or data.is_mostly_copies(held_out):
        return _in_place_of(held_out, data, SPLITS)
    return None


def for_calibration(data: Prepared) -> FoldPlan:
    splits = _mixable(data, (TRAIN, VALIDATION))
    return FoldPlan(splits, _CALIBRATION_FOLDS, _ENOUGH_DISTINCT_IMAGES)


def _in_place_of(held_out: str, data: Prepared, splits: tuple[str, ...]) -> FoldPlan:
    """Data that is large, and only spoilt by copies, needn't wait for every fold."""
    is_large = len(data.selection.rows(held_out)) >= FEWEST_FOR_A_HEADLINE
    enough = _ENOUGH_DISTINCT_IMAGES if is_large else None
    return FoldPlan(_mixable(data, splits), _DEFAULT_FOLDS, enough)


def _mixable(data: Prepared, splits: tuple[str, ...]) -> tuple[str, ...]:
    """The data's own held-out images may be from other days or patients, so they stay apart."""
    return tuple(split for split in splits if split not in data.selection.own_splits)
