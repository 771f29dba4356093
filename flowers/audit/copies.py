"""Finds resized and recompressed copies among thumbnails, in close to linear time.

Two images are copies if their edges line up and their colours are close. Bottleneck features can't
tell: they move more under recompression than between two chest X-rays.
"""

from collections.abc import Sequence

import numpy as np

from flowers import console
from flowers.data.grouping import components

_LEAST_CORRELATION = 0.93
_MOST_DIFFERENCE = 16  # Root mean square, in levels of 255.
_MOST_IN_A_FAMILY = 6
"""More pictures than this that all match are a recurring scene, as from a fixed camera."""
_FEWEST_FOR_A_MEAN = 20
_ORDERINGS, _BITS, _NEIGHBOURS = 16, 32, 4
_MOST_BITS_APART = 0.2
_BLOCK = 1024


def find_families(thumbnails: np.ndarray, rows: Sequence[int]) -> list[list[int]]:
    """Sets of two or more of the rows that are copies of each other. No two rows are identical."""
    if len(rows) < 2:
        return []
    index = np.asarray(rows)
    # What all the images share, such as the outline of a chest, says nothing about any two.
    typical = _edges(thumbnails[index[:_BLOCK]]).mean(axis=0) * (len(index) >= _FEWEST_FOR_A_MEAN)
    pairs = index[_candidates(thumbnails, index, typical)]
    confirmed = [
        pair
        for block in _blocks(pairs)
        for pair in block[_are_copies(thumbnails[block[:, 0]], thumbnails[block[:, 1]], typical)]
    ]
    families = components((int(first), int(second)) for first, second in confirmed)
    if alike := sum(len(family) for family in families if len(family) > _MOST_IN_A_FAMILY):
        console.warn(
            f"{alike:,} images come in large sets that look almost the same, and are taken as "
            "recurring scenes. If they are copies, keep each set together with split.group_by."
        )
    return [family for family in families if len(family) <= _MOST_IN_A_FAMILY]


def _blocks(array: np.ndarray) -> list[np.ndarray]:
    return [array[start : start + _BLOCK] for start in range(0, len(array), _BLOCK)]


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    grey = thumbnails.astype(np.float32) @ np.array([0.3, 0.59, 0.11], np.float32)
    return np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])


def _candidates(thumbnails: np.ndarray, index: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Sort by random hashes of the edges, several times over. Copies end up side by side."""
    planes = np.random.default_rng(0).standard_normal(
        (len(typical), _ORDERINGS * _BITS), np.float32
    )
    signs = [
        np.packbits((_edges(thumbnails[rows]) - typical) @ planes > 0, 1) for rows in _blocks(index)
    ]
    hashes = np.concatenate(signs).view(np.uint32)
    pairs = []
    for column in hashes.T:
        order = column.argsort(kind="stable")
        ordered = hashes[order]
        for gap in range(1, _NEIGHBOURS + 1):
            apart = np.bitwise_count(ordered[:-gap] ^ ordered[gap:]).sum(axis=1)
            close = np.flatnonzero(apart <= _MOST_BITS_APART * _ORDERINGS * _BITS)
            pairs.append(np.sort(np.stack([order[close], order[close + gap]], axis=1)))
    return np.unique(np.concatenate(pairs), axis=0)


def _are_copies(first: np.ndarray, second: np.ndarray, typical: np.ndarray) -> np.ndarray:
    difference = np.sqrt(np.square(first.astype(np.float32) - second).mean(axis=(1, 2, 3)))
    one, other = _edges(first), _edges(second)
    correlation = np.minimum(_cosine(one, other), _cosine(one - typical, other - typical))
    return (correlation >= _LEAST_CORRELATION) & (difference <= _MOST_DIFFERENCE)


def _cosine(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return (one * other).sum(axis=1) / (lengths + 1e-6)
