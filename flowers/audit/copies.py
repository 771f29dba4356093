"""Finds the images that are copies of one picture: resized, mirrored, turned, cropped, recoloured
or shot in one burst.

Features and thumbnails only suggest pairs. Features can't decide, since two solar cells are closer
in them than a photo is to its own crop. So the thumbnails of each pair are laid over each other,
and the pair must agree far better than the two images agree with the rest of the data.
"""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from flowers.audit.judge import Judge, Match
from flowers.audit.neighbours import Cell, make_cells, nearest
from flowers.audit.sketch import normalise, shrink_common_directions, sketch
from flowers.data.graphs import components
from flowers.system.parallel import batched, one_blas_thread, ordered_map

Pair = tuple[int, int]
Links = dict[Pair, Match]
"""Pairs of rows: enough of them to connect each family of copies."""

_SKETCH_WIDTH = 768
_NEIGHBOURS = 3
_LEAST_FEATURE_COSINE, _LEAST_THUMBNAIL_COSINE = 0.25, 0.75
_MOST_ROUNDS = 4
_BLOCK = 256
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def find_copies(matrix: np.ndarray, thumbnails: np.ndarray, rows: np.ndarray) -> Links:
    """Link the copies among these rows, no two of which are identical.

    `matrix` is float16 (images, width), and `thumbnails` is uint8 (images, side, side, 3).
    """
    if len(rows) < 2:
        return {}
    greys = grey_thumbnails(thumbnails, rows)
    features, outlines = sketch(matrix, rows, _SKETCH_WIDTH), _outlines(greys)
    by_outline = _Search(outlines, make_cells(outlines), _LEAST_THUMBNAIL_COSINE)
    by_features = _Search(features, make_cells(features), _LEAST_FEATURE_COSINE)
    shrink_common_directions(features)
    judge, families = Judge(greys), np.arange(len(rows))
    links: Links = {}
    # An image's nearest neighbours may all be in its own part of a large family, so search again.
    for _ in range(_MOST_ROUNDS):
        before = len(np.unique(families))
        for search in (by_outline, by_features):
            pairs = [pair for pair in search.pairs(families) if pair not in links]
            links |= _judged(judge, pairs, features)
            for family in components(at_least(Match.SURE, links)):
                families[family] = family[0]
        if len(np.unique(families)) > 0.8 * before:
            break
    return {
        (int(rows[one]), int(rows[other])): match for (one, other), match in links.items() if match
    }


def at_least(match: Match, links: Links) -> list[Pair]:
    return [pair for pair, found in links.items() if found >= match]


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
    judge, is_known = Judge(both), np.zeros(len(both), bool)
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


def _judged(judge: Judge, pairs: list[Pair], features: np.ndarray) -> Links:
    def of_block(block: list[Pair]) -> list[int]:
        one, other = features[np.transpose(block)]
        return judge.matches(np.array(block), (one * other).sum(axis=1)).tolist()

    with one_blas_thread:
        matches = chain.from_iterable(ordered_map(of_block, batched(pairs, _BLOCK)))
        return dict(zip(pairs, map(Match, matches), strict=True))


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
