"""Decides whether two thumbnails show one picture.

A mismatch runs from 0 for a copy to about 1 for an unrelated picture. The more all the pictures
look alike, as from a fixed camera, the lower it must be to prove anything.
"""

from enum import IntEnum

import numpy as np

from flowers.audit import alignment
from flowers.audit.sketch import evenly_spaced

_REFERENCE_PICTURES, _LOOKALIKE_SHARE = 256, 0.2
_RESAMPLING_NOISE, _RESAMPLING_LEVELS = 0.004, 4
_SURE_IN_PLACE, _SURE_ONCE_ALIGNED, _LIKELY = 0.06, 0.16, 0.3
_LIKELY_COSINE = 0.35
_NEARLY_SAME = 0.01
_LEAST_DETAIL, _MOST_REGULAR, _STRONG_COSINE = 0.28, 0.65, 0.5


class Match(IntEnum):
    NONE = 0
    LIKELY = 1
    """In data that is full of copies, this is one too. Elsewhere it often only looks alike."""
    SURE = 2
    SAME = 3
    """No more differs than a resize, recompression, mirror or quarter turn explains."""


class Judge:
    """Its methods take (pairs, 2) indices into uint8 grey thumbnails."""

    def __init__(self, greys: np.ndarray) -> None:
        self._greys = greys
        references = evenly_spaced(greys, _REFERENCE_PICTURES).astype(np.float32)
        self._references = alignment.edges(references)
        self._typical = float(np.median(self._usual_mismatch(references)))

    def are_same(self, pairs: np.ndarray) -> np.ndarray:
        first, second = self._pictures(pairs)
        return _is_only_noise(first, second, *self._in_place(first, second))

    def matches(self, pairs: np.ndarray, feature_cosines: np.ndarray) -> np.ndarray:
        """A `Match` for each pair."""
        first, second = self._pictures(pairs)
        in_place, usual = self._in_place(first, second)
        is_same = _is_only_noise(first, second, in_place, usual)
        aligned = np.ones_like(in_place)
        if not is_same.all():
            aligned[~is_same] = alignment.mismatch_once_aligned(first[~is_same], second[~is_same])
        # 1 is the most that a sure copy may have, in data whose pictures are all unlike.
        lowest = np.minimum(
            in_place / _SURE_IN_PLACE, (aligned + _RESAMPLING_NOISE) / _SURE_ONCE_ALIGNED
        )
        is_sure = lowest < usual**3
        if (is_loose := is_sure & (in_place >= _NEARLY_SAME)).any():
            pictures = first[is_loose], second[is_loose]
            is_sure[is_loose] = _are_distinctive(*pictures, feature_cosines[is_loose])
        is_likely = (aligned < _LIKELY * usual) | (feature_cosines > _LIKELY_COSINE)
        return np.select([is_same, is_sure, is_likely], [Match.SAME, Match.SURE, Match.LIKELY])

    def _pictures(self, pairs: np.ndarray) -> list[np.ndarray]:
        return [self._greys[side].astype(np.float32) for side in pairs.T]

    def _in_place(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's mismatch, and the usual one for its pictures or for the data, if lower."""
        usual = np.minimum(self._usual_mismatch(first), self._usual_mismatch(second))
        return alignment.mismatch_in_place(first, second), np.minimum(usual, self._typical)

    def _usual_mismatch(self, pictures: np.ndarray) -> np.ndarray:
        """With the fifth of the data that is most like each picture: about 0.9 for varied photos,
        and close to 0 for a fixed camera."""
        mismatches = np.sort(1 - alignment.edges(pictures) @ self._references.T)
        rank = max(2, int(_LOOKALIKE_SHARE * len(self._references)))
        return mismatches[:, min(rank, len(self._references) - 1)]


def _are_distinctive(
    first: np.ndarray, second: np.ndarray, feature_cosines: np.ndarray
) -> np.ndarray:
    """Any two discs match once aligned, so there the features must agree well too. Any two
    pictures of stripes match in both ways."""
    has_detail = np.minimum(alignment.detail(first), alignment.detail(second)) > _LEAST_DETAIL
    is_irregular = alignment.regularity(first) < _MOST_REGULAR
    return is_irregular & (has_detail | (feature_cosines > _STRONG_COSINE))


def _is_only_noise(
    first: np.ndarray, second: np.ndarray, mismatch: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    # Under a fixed camera, a small new object barely raises the mismatch. It does show as a spot.
    has_no_spot = np.abs(first - second).max(axis=(1, 2)) <= _RESAMPLING_LEVELS
    return (mismatch < _RESAMPLING_NOISE) & (has_no_spot | (mismatch < usual / 5))
