"""Identical images and near-duplicates, and which held-out images they spoil."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from flowers.audit.copies import Links, Pair, at_least, find_copies
from flowers.audit.judge import Match
from flowers.audit.scenes import without_scenes
from flowers.data.graphs import components
from flowers.data.samples import SPLITS, TEST, TRAIN, VALIDATION
from flowers.data.selection import Selection
from flowers.system import console

IDENTICAL, CONFLICT, NEAR = "identical", "conflicting labels", "near-duplicate"

_FULL_OF_COPIES, _FEWEST_TO_BE_FULL = 0.3, 8
"""From this share and number of sure copies on, the data was augmented, and likely ones count."""
_OWN_SPLIT_FULL_OF_COPIES = 0.5
"""The data's own held-out images are judged by themselves: often only the rest was augmented."""
_LARGEST_LIKELY_FAMILY = 16
_ALL_COPIES = 0.9
"""If this share of a split are copies, the rest are probably copies that were missed."""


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
    """Rows that are copies of each other. A fold keeps them together."""
    family_of: np.ndarray
    """For each row, the first row of its family, or else itself."""
    leaked: frozenset[int]
    """Held-out rows that are copies of a training image. No score includes them."""

    def count(self, kind: str) -> int:
        return sum(pair.kind == kind for pair in self.pairs)


def find_duplicates(selection: Selection, matrix: np.ndarray, thumbnails: np.ndarray) -> Duplicates:
    """From float16 features of (images, width), and uint8 thumbnails of (images, side, side, 3).

    No held-out label has a say in which images are copies, or in which are scored.
    """
    pairs, twins = _identical(selection)
    distinct = np.array([rows[0] for rows in twins])
    trained = np.intersect1d(distinct, selection.rows(TRAIN))
    labels = np.full(len(selection.entries), -1)
    # A number for each class, or for each set of several labels.
    labels[trained] = np.unique(selection.labels[trained], axis=0, return_inverse=True)[1].ravel()
    links = _links(matrix, thumbnails, distinct, labels)
    identical = [(rows[0], row) for rows in twins for row in rows[1:]]
    sure_links = at_least(Match.SURE, links)
    sure, likely = identical + sure_links, identical + _unchained(links)
    linked = {row for pair in sure_links for row in pair}
    is_full = _is_full(len(linked), _FULL_OF_COPIES * len(distinct))

    copied = {row: family[0] for family in _families(selection, sure) for row in family[1:]}
    leaked: set[int] = set()
    for split in (VALIDATION, TEST):
        rows, found = selection.rows(split).tolist(), _leaks(selection, sure, split)
        is_spoilt = _is_full(len(found), _OWN_SPLIT_FULL_OF_COPIES * len(rows))
        is_full |= is_spoilt
        if is_spoilt or (is_full and split not in selection.own_splits):
            found = _leaks(selection, likely, split) | found
        copied |= found
        leaked.update(rows if len(found) >= _ALL_COPIES * len(rows) else found)
    entries = selection.entries
    pairs += [
        Duplicate(NEAR, row, other)
        for row, other in copied.items()
        if entries[row].identity != entries[other].identity
    ]
    families = _families(selection, likely if is_full else sure)
    family_of = np.arange(len(entries))
    for family in families:
        family_of[family] = family[0]
    duplicates = Duplicates(pairs, families, family_of, frozenset(leaked))
    _announce(duplicates)
    return duplicates


def _links(
    matrix: np.ndarray, thumbnails: np.ndarray, rows: np.ndarray, labels: np.ndarray
) -> Links:
    found = find_copies(matrix, thumbnails, rows)
    kept = without_scenes(found, labels)
    undone = {row for pair in at_least(Match.SURE, found) if pair not in kept for row in pair}
    if undone:
        console.warn(
            f"{len(undone):,} images come in large sets that look almost the same, and are taken "
            "as recurring scenes. If they are copies, keep each set together with split.group_by."
        )
    return kept


def _identical(selection: Selection) -> tuple[list[Duplicate], list[list[int]]]:
    """The pairs of identical images, and the rows in use, by image and in order of content."""
    same: dict[str, list[int]] = defaultdict(list)
    for row, entry in sorted(enumerate(selection.entries), key=lambda item: item[1].content_hash):
        same[entry.identity].append(row)
    pairs, twins = [], []
    for rows in same.values():
        labels = {selection.entries[row].sample.label for row in rows}
        kind = CONFLICT if len(labels) > 1 else IDENTICAL
        pairs += [Duplicate(kind, row, rows[0]) for row in rows[1:]]
        if used := [row for row in rows if selection.splits[row]]:
            twins.append(used)
    return pairs, twins


def _families(selection: Selection, links: Iterable[Pair]) -> list[list[int]]:
    """The sets of linked rows. Each begins with a training image, if it has one."""

    def order(row: int) -> tuple[int, str]:
        return SPLITS.index(str(selection.splits[row])), selection.entries[row].content_hash

    return [sorted(family, key=order) for family in components(links)]


def _unchained(links: Links) -> list[Pair]:
    """The sure links, and the likely ones that mend a family instead of chaining look-alikes."""
    kept = at_least(Match.SURE, links)
    families = components(kept)
    whole_size = np.percentile([len(rows) for rows in families], 80) if families else 0
    largest = max(_LARGEST_LIKELY_FAMILY, 2 * whole_size)
    family_of = {row: rows for rows in families for row in rows}
    for pair in (pair for pair, match in links.items() if match is Match.LIKELY):
        one, other = (family_of.setdefault(row, [row]) for row in pair)
        is_fragment = min(len(one), len(other)) < whole_size
        if one is not other and is_fragment and len(one) + len(other) <= largest:
            one += other
            family_of.update(dict.fromkeys(other, one))
            kept.append(pair)
    return kept


def _is_full(copies: int, needed: float) -> bool:
    return copies >= max(_FEWEST_TO_BE_FULL, needed)


def _leaks(selection: Selection, links: list[Pair], split: str) -> dict[int, int]:
    """For each of the split's images that is linked to training images, the nearest of those."""
    neighbours = defaultdict(list)
    for one, other in links:
        neighbours[one].append(other)
        neighbours[other].append(one)
    nearest = {row: row for row in neighbours if selection.splits[row] == TRAIN}
    waiting = deque(nearest)
    while waiting:
        row = waiting.popleft()
        for other in neighbours[row]:
            if other not in nearest:
                nearest[other] = nearest[row]
                waiting.append(other)
    return {row: other for row, other in nearest.items() if selection.splits[row] == split}


def _announce(duplicates: Duplicates) -> None:
    if duplicates.leaked:
        copies = console.count(duplicates.count(NEAR), "edited copy", "edited copies")
        console.warn(
            f"Found {copies} of other images, which duplicates.csv lists. Left "
            f"{console.count(len(duplicates.leaked), 'held-out image')} out of the scores, for "
            "being copies of training images."
        )
