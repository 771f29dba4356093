"""Identical images and near-duplicates, and which held-out images they spoil."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from flowers import console
from flowers.audit.copies import find_families
from flowers.data.samples import SPLITS, TEST, TRAIN, VALIDATION
from flowers.data.selection import Selection

IDENTICAL, CONFLICT, NEAR = "identical", "conflicting labels", "near-duplicate"


@dataclass(frozen=True)
class Duplicate:
    """Two rows of a selection. `other` is in the same split as `row`, or in an earlier one."""

    kind: str
    row: int
    other: int


@dataclass(frozen=True)
class Duplicates:
    pairs: list[Duplicate]
    families: list[list[int]]
    """Rows that are near-duplicates of each other."""
    leaked: frozenset[int]
    """Held-out rows that are copies of a training image. No score includes them."""

    def count(self, kind: str) -> int:
        return sum(pair.kind == kind for pair in self.pairs)


def find_duplicates(selection: Selection, thumbnails: np.ndarray) -> Duplicates:
    same: dict[str, list[int]] = defaultdict(list)
    for row, entry in sorted(enumerate(selection.entries), key=lambda item: item[1].content_hash):
        same[entry.identity].append(row)
    pairs = []
    in_use: dict[int, list[int]] = {}
    for rows in same.values():
        labels = {selection.entries[row].sample.label for row in rows}
        pairs += [
            Duplicate(CONFLICT if len(labels) > 1 else IDENTICAL, row, rows[0]) for row in rows[1:]
        ]
        if used := [row for row in rows if selection.splits[row]]:
            in_use[used[0]] = used

    families = [
        sorted(
            (row for first in family for row in in_use[first]),
            key=lambda row: _order(selection, row),
        )
        for family in find_families(thumbnails, list(in_use))
    ]
    leaked = set()
    for first, *others in families:
        for row in others:
            if selection.entries[row].identity != selection.entries[first].identity:
                pairs.append(Duplicate(NEAR, row, first))
            if selection.splits[first] == TRAIN != selection.splits[row]:
                leaked.add(row)
    return Duplicates(pairs, families, _leaving_something(leaked, selection))


def _order(selection: Selection, row: int) -> int:
    return SPLITS.index(str(selection.splits[row]))


def _leaving_something(leaked: set[int], selection: Selection) -> frozenset[int]:
    for split in (VALIDATION, TEST):
        rows = set(selection.rows(split).tolist())
        if rows and rows <= leaked:
            leaked -= rows
            console.warn(
                f"Every {split} image closely matches a training image, so that score says "
                "nothing about new images. Add more varied ones."
            )
    if leaked:
        console.warn(
            f"Left {console.count(len(leaked), 'held-out image')} out of the scores, for being "
            "resized or recompressed copies of training images. duplicates.csv lists them."
        )
    return frozenset(leaked)
