"""Nearest neighbours among unit vectors, in close to linear time."""

from dataclasses import dataclass

import numpy as np

from flowers.audit.sketch import evenly_spaced

_MOST_COMPARED_WHOLE = 4096
_CELL_SIZE, _CELLS_SEARCHED = 400, 4
_BLOCK = 512


@dataclass(frozen=True)
class Cell:
    """The points in `searchers` look for their neighbours among `members`."""

    members: np.ndarray
    searchers: np.ndarray


def make_cells(points: np.ndarray) -> list[Cell]:
    """A point belongs to the nearest of some centres, and searches the nearest few."""
    everyone = np.arange(len(points))
    if len(points) <= _MOST_COMPARED_WHOLE:
        return [Cell(everyone, everyone)]
    centres = evenly_spaced(points, len(points) // _CELL_SIZE)
    closest = np.concatenate(
        [_highest(points[block] @ centres.T, _CELLS_SEARCHED)[0] for block in _blocks(everyone)]
    )
    cells = []
    for centre in range(len(centres)):
        members = np.flatnonzero(closest[:, 0] == centre)
        searchers = np.flatnonzero((closest == centre).any(axis=1))
        # A crowded cell is cut into slabs, so that the work stays linear whatever the data.
        slabs = len(members) // _MOST_COMPARED_WHOLE + 1
        if slabs > 1:
            members = members[np.argsort(points[members] @ centres[centre])]
            cells += [Cell(slab, slab) for slab in np.array_split(members, slabs)]
        elif len(members):
            cells.append(Cell(members, searchers))
    return cells


def nearest(
    points: np.ndarray, cells: list[Cell], count: int, families: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest `count` outside its own family, and their cosines, nearest first.

    Both are (points, count). Where there are too few neighbours, the cosine is minus infinity.
    """
    found = np.zeros((len(points), count), np.intp)
    cosines = np.full((len(points), count), -np.inf, np.float32)
    for cell in cells:
        members = points[cell.members]
        for block in _blocks(cell.searchers):
            scores = points[block] @ members.T
            scores[families[block, None] == families[cell.members]] = -np.inf
            columns, best = _highest(scores, count)
            candidates = np.hstack([found[block], cell.members[columns]])
            columns, cosines[block] = _highest(np.hstack([cosines[block], best]), count)
            found[block] = np.take_along_axis(candidates, columns, axis=1)
    return found, cosines


def _highest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's highest scores, which this overwrites."""
    rows, columns, values = np.arange(len(scores)), [], []
    for _ in range(count):  # For a few, this is faster than partitioning.
        columns.append(scores.argmax(axis=1))
        values.append(scores[rows, columns[-1]])
        scores[rows, columns[-1]] = -np.inf
    return np.stack(columns, axis=1), np.stack(values, axis=1)


def _blocks(indices: np.ndarray) -> list[np.ndarray]:
    return [indices[start : start + _BLOCK] for start in range(0, len(indices), _BLOCK)]
