"""Likely wrong labels, from out-of-fold predictions.

Kernel ridge regression gives every image's leave-one-out prediction from one matrix inverse, so
this takes a fraction of the time of refitting the head. Nothing here feeds back into the model.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowers.audit.sketch import sketch
from flowers.data.samples import SPLITS
from flowers.data.selection import Selection
from flowers.training.tasks import Task, in_words

_SKETCH_WIDTH = 1280
_SHARD_SIZES = (2000, 4000)
_IMAGES_A_CLASS = 20
_FEWEST_IN_A_CLASS = 3
_CLEAR_MARGIN = 0.3


@dataclass(frozen=True)
class Suspect:
    row: int
    suggested: str
    score: float
    """How far the suggested class leads the label. Around 1 is as sure as it gets."""


def find_suspects(task: Task, selection: Selection, matrix: np.ndarray) -> list[Suspect]:
    """Every image that the others would label differently, most suspect first."""
    twins: dict[str, list[int]] = {}
    for row in selection.rows(*SPLITS).tolist():
        twins.setdefault(selection.entries[row].identity, []).append(row)
    distinct = np.array([rows[0] for rows in twins.values()])
    # The inverse is cubic, so a large data set is judged in shards with every class dealt evenly.
    size = np.clip(_IMAGES_A_CLASS * len(selection.classes), *_SHARD_SIZES)
    shards = math.ceil(len(distinct) / size)
    dealt = distinct[task.strata(selection.labels[distinct]).argsort(kind="stable")]
    suspects = [
        Suspect(twin, suspect.suggested, suspect.score)
        for first in range(shards)
        for suspect in _judge(task, matrix, dealt[first::shards], selection)
        for twin in twins[selection.entries[suspect.row].identity]
    ]
    return sorted(suspects, key=lambda suspect: -suspect.score)


def _judge(
    task: Task, matrix: np.ndarray, rows: np.ndarray, selection: Selection
) -> Iterator[Suspect]:
    classes, labels = task.among_present(selection.labels[rows])
    names, strata = [selection.classes[index] for index in classes], task.strata(labels)
    counts = np.bincount(strata)
    points = sketch(matrix, rows, _SKETCH_WIDTH)
    kernel = 2 * np.exp(points @ points.T - 1)
    # Less damping for a rare class, or the common ones would outvote all of its images.
    sizes = counts[strata] / counts[counts > 0].mean()
    kernel[np.diag_indices(len(rows))] += sizes if task.rare_class_correction else 1
    root = _invert_triangle(np.linalg.cholesky(kernel))  # The kernel's inverse is root.T @ root.
    diagonal = np.einsum("ij,ij->j", root, root)

    def left_out(given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        targets = task.targets(given, len(classes)) - 1 / len(classes)
        scores = targets - root.T @ (root @ targets) / diagonal[:, None]
        return task.second_opinion(scores, labels)

    # Ask again with the clearest mistakes mended, so that they don't cast doubt on neighbours.
    suggested, margins = left_out(labels)
    mended, is_clear = labels.copy(), margins > _CLEAR_MARGIN
    mended[is_clear] = suggested[is_clear]
    suggested, margins = left_out(mended)
    for index in np.flatnonzero((margins > 0) & (counts[strata] >= _FEWEST_IN_A_CLASS)):
        yield Suspect(
            int(rows[index]), in_words(task, suggested[index], names), float(margins[index])
        )


def _invert_triangle(lower: np.ndarray) -> np.ndarray:
    """By blocks. NumPy's own inverse ignores the zeros and works in float64, far more slowly."""
    if len(lower) <= 128:
        return np.linalg.inv(lower)
    half = len(lower) // 2
    first, second = _invert_triangle(lower[:half, :half]), _invert_triangle(lower[half:, half:])
    corner = -second @ lower[half:, :half] @ first
    return np.block([[first, np.zeros_like(corner.T)], [corner, second]])
