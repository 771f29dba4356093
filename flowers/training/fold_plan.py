"""Whether a run cross-validates, and on which images."""

from dataclasses import dataclass

from flowers.data.samples import SPLITS, TEST, TRAIN, VALIDATION
from flowers.settings import Settings
from flowers.training.job import Role
from flowers.training.prepared import Prepared
from flowers.training.tasks import FEWEST_TO_CHOOSE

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


def for_score(data: Prepared, settings: Settings, role: Role) -> FoldPlan | None:
    """The folds that give a score, if they were asked for or no held-out split will do."""
    asked = settings.split.folds
    if asked:
        # A sweep ranks its trials without the test images, and its winner repeats that.
        splits = SPLITS if role is Role.RUN else (TRAIN, VALIDATION)
        return FoldPlan(_mixable(data, splits), asked)
    if asked == 0 or settings.train.blocks:
        return None
    if role is Role.TRIAL:
        return _for_trial(data)
    return _for_winner(data) if role is Role.WINNER else _for_run(data)


def _for_run(data: Prepared) -> FoldPlan | None:
    if any(len(data.clean_rows(split)) for split in data.selection.own_splits):
        return None
    held_out = TEST if len(data.selection.rows(TEST)) else VALIDATION
    is_small = len(data.clean_rows(held_out)) < FEWEST_FOR_A_HEADLINE
    if is_small or data.is_mostly_copies(held_out):
        return _in_place_of(held_out, data, SPLITS)
    return None


def _for_trial(data: Prepared) -> FoldPlan | None:
    is_small = len(data.clean_rows(VALIDATION)) < FEWEST_TO_CHOOSE
    if is_small and data.is_mostly_copies(VALIDATION):
        return _in_place_of(VALIDATION, data, (TRAIN, VALIDATION))
    return None


def _for_winner(data: Prepared) -> FoldPlan | None:
    has_own_test = TEST in data.selection.own_splits and len(data.clean_rows(TEST)) > 0
    if data.is_mostly_copies(TEST) and not has_own_test:
        return _in_place_of(TEST, data, SPLITS)
    return None


def for_calibration(data: Prepared) -> FoldPlan:
    splits = _mixable(data, (TRAIN, VALIDATION))
    return FoldPlan(splits, _CALIBRATION_FOLDS, data.task.images_to_calibrate)


def _in_place_of(held_out: str, data: Prepared, splits: tuple[str, ...]) -> FoldPlan:
    """Data that is large, and only spoilt by copies, needn't wait for every fold."""
    is_large = len(data.selection.rows(held_out)) >= FEWEST_FOR_A_HEADLINE
    enough = _ENOUGH_DISTINCT_IMAGES if is_large else None
    return FoldPlan(_mixable(data, splits), _DEFAULT_FOLDS, enough)


def _mixable(data: Prepared, splits: tuple[str, ...]) -> tuple[str, ...]:
    """The data's own held-out images may be from other days or patients, so they stay apart."""
    return tuple(split for split in splits if split not in data.selection.own_splits)
