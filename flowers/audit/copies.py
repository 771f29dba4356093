"""Finds the images that are copies of one picture: resized, mirrored, turned, cropped, recoloured
or shot in one burst.

Features and thumbnails only suggest pairs. Features can't decide, since two solar cells are closer
in them than a photo is to its own crop. So the thumbnails of each pair are laid over each other,
and the pair must agree far better than the two images agree with the rest of the data.
"""

from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from flowers.audit import alignment
from flowers.audit.neighbours import Cell, make_cells, nearest
from flowers.audit.sketch import keep_the_particular, normalise, sketch, spread
from flowers.data.grouping import components
from flowers.parallel import batched, ordered_map

Pair = tuple[int, int]

_SKETCH_WIDTH = 768
_NEIGHBOURS = 3
_LEAST_FEATURE_COSINE, _LEAST_THUMBNAIL_COSINE = 0.25, 0.75
_LIKELY_FEATURE_COSINE = 0.4
_MOST_ROUNDS = 4
_REFERENCE_PICTURES, _LOOKALIKE_SHARE, _FEWEST_LOOKALIKES = 256, 0.05, 8
_BLOCK = 256
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

# Limits on a pair's mismatch, which runs from 0 for a copy to 1 for an unrelated picture.
_RESAMPLING_NOISE = 0.004
_SURE, _LIKELY = 0.12, 0.2


@dataclass
class Links:
    """Pairs of rows, enough to connect each family of copies."""

    sure: list[Pair] = field(default_factory=list)
    likely: list[Pair] = field(default_factory=list)
    """In data that is full of copies, these are copies too. Elsewhere many only look alike."""


def find_copies(matrix: np.ndarray, thumbnails: np.ndarray, rows: np.ndarray) -> Links:
    """Among these rows of the features and thumbnails, no two of which are identical."""
    links = Links()
    if len(rows) < 2:
        return links
    greys = grey_thumbnails(thumbnails, rows)
    judge = _Judge(greys)
    features, outlines = sketch(matrix, rows, _SKETCH_WIDTH), _outlines(greys)
    searches = [
        _Search(outlines, make_cells(outlines), _LEAST_THUMBNAIL_COSINE),
        _Search(features, make_cells(features), _LEAST_FEATURE_COSINE),
    ]
    keep_the_particular(features)
    families, tried = np.arange(len(rows)), set()
    # An image's nearest neighbours may all be in its own part of a large family, so search again.
    for _ in range(_MOST_ROUNDS):
        before = len(np.unique(families))
        for search in searches:
            pairs = [pair for pair in search.pairs(families) if pair not in tried]
            tried.update(pairs)
            judge.add_links(pairs, links)
            for family in components(links.sure):
                families[family] = family[0]
        if len(np.unique(families)) > 0.8 * before:
            break
    found, cosines = nearest(features, searches[1].cells, 1, families)
    (close,) = np.nonzero(cosines[:, 0] >= _LIKELY_FEATURE_COSINE)
    links.likely += zip(close.tolist(), found[close, 0].tolist(), strict=True)
    return Links(
        [(int(rows[one]), int(rows[other])) for one, other in links.sure],
        [(int(rows[one]), int(rows[other])) for one, other in links.likely],
    )


def grey_thumbnails(thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From uint8 (images, side, side, 3) to uint8 (rows, side, side)."""
    greys = np.empty((len(rows), *thumbnails.shape[1:3]), np.uint8)
    for first in range(0, len(rows), _BLOCK):
        block = slice(first, first + _BLOCK)
        greys[block] = np.rint(thumbnails[rows[block]] @ _LUMA)
    return greys


def are_among(greys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each grey thumbnail, whether it shows a known one again: in any size or file format,
    mirrored or turned by quarters."""
    both = np.concatenate([known, greys])
    outlines, is_new = _outlines(both), np.arange(len(both)) >= len(known)
    found, cosines = nearest(outlines, make_cells(outlines), 1, is_new)
    (close,) = np.nonzero(is_new & (cosines[:, 0] >= _LEAST_THUMBNAIL_COSINE))
    judge, is_known = _Judge(both), np.zeros(len(both), bool)
    for block in map(np.array, batched(close, _BLOCK)):
        is_known[block] = judge.are_same(np.stack([block, found[block, 0]], axis=1))
    return is_known[len(known) :]


@dataclass(frozen=True)
class _Search:
    points: np.ndarray
    cells: list[Cell]
    least_cosine: float

    def pairs(self, families: np.ndarray) -> list[Pair]:
        """For each family, the few closest pairs that lead out of it."""
        found, cosines = nearest(self.points, self.cells, _NEIGHBOURS, families)
        searchers, places = np.nonzero(cosines >= self.least_cosine)
        order = np.lexsort((-cosines[searchers, places], families[searchers]))
        searchers, places = searchers[order], places[order]
        ranks = np.arange(len(order)) - np.searchsorted(families[searchers], families[searchers])
        pairs = np.stack([searchers, found[searchers, places]], axis=1)[ranks < _NEIGHBOURS]
        return [(one, other) for one, other in np.unique(np.sort(pairs), axis=0).tolist()]


class _Judge:
    """Decides about (pairs, 2) indices into grey thumbnails."""

    def __init__(self, greys: np.ndarray) -> None:
        self._greys = greys
        self._references = alignment.edges(spread(greys, _REFERENCE_PICTURES).astype(np.float32))

    def are_same(self, pairs: np.ndarray) -> np.ndarray:
        return _is_only_noise(*self._in_place(pairs))

    def add_links(self, pairs: list[Pair], links: Links) -> None:
        blocks = list(map(np.array, batched(pairs, _BLOCK)))
        with threadpool_limits(1, "blas"):
            verdicts = list(ordered_map(self._verdicts, blocks))
        for block, (is_sure, is_likely) in zip(blocks, verdicts, strict=True):
            links.sure += map(tuple, block[is_sure].tolist())
            links.likely += map(tuple, block[is_likely & ~is_sure].tolist())

    def _verdicts(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mismatch, usual = self._in_place(pairs)
        is_same = _is_only_noise(mismatch, usual)
        if not is_same.all():
            aligned = alignment.mismatch_once_aligned(*self._pictures(pairs[~is_same]))
            mismatch[~is_same] = np.minimum(mismatch[~is_same], aligned + _RESAMPLING_NOISE)
        # The more all pictures look alike, the less a match proves.
        return is_same | (mismatch < _SURE * usual**3), mismatch < _LIKELY * usual

    def _in_place(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's mismatch, and the usual one for its pictures."""
        first, second = self._pictures(pairs)
        usual = np.minimum(self._usual_mismatch(first), self._usual_mismatch(second))
        return alignment.mismatch_in_place(first, second), usual

    def _pictures(self, pairs: np.ndarray) -> list[np.ndarray]:
        return [self._greys[side].astype(np.float32) for side in pairs.T]

    def _usual_mismatch(self, pictures: np.ndarray) -> np.ndarray:
        """Each picture's mismatch with its look-alikes: about 0.9 for varied photos, and close to
        0 for a fixed camera. The very closest don't count, as they may be its copies."""
        mismatches = np.sort(1 - alignment.edges(pictures) @ self._references.T)
        rank = max(_FEWEST_LOOKALIKES, int(_LOOKALIKE_SHARE * len(self._references)))
        return mismatches[:, min(rank, len(self._references) - 1)]


def _is_only_noise(mismatch: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return mismatch < np.clip(usual / 5, 1e-5, _RESAMPLING_NOISE)


def _outlines(greys: np.ndarray) -> np.ndarray:
    """Unit vectors that mirroring and quarter turns don't change, which the features do notice.

    They are the sizes of a thumbnail's low frequencies, with those across and down added together.
    """
    side, frequencies = greys.shape[1], np.arange(16)
    waves = np.cos(np.pi / side * np.outer(frequencies, np.arange(side) + 0.5)).astype(np.float32)
    down, across = (index[1:] for index in np.triu_indices(len(frequencies)))
    parts = []
    for first in range(0, len(greys), _BLOCK):
        sizes = np.abs(waves @ greys[first : first + _BLOCK].astype(np.float32) @ waves.T)
        parts.append(normalise(np.sqrt(sizes[:, down, across] + sizes[:, across, down])))
    outlines = np.concatenate(parts)
    outlines -= outlines.mean(axis=0)
    return normalise(outlines / (outlines.std(axis=0) + 1e-6))
