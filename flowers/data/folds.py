"""Cross-validation folds that keep identical, related and copied images together."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from flowers.data.selection import Selection
from flowers.data.units import line_up
from flowers.settings import SplitSettings


def make_folds(
    selection: Selection,
    rows: np.ndarray,
    number: int,
    settings: SplitSettings,
    together: Iterable[Sequence[int]] = (),
) -> list[np.ndarray]:
    """The rows that each fold holds out, with every class spread evenly.

    A class with a single image or group is never held out, since nothing would be left to learn.
    """
    units = line_up(selection.entries, rows.tolist(), settings, together)
    distinct = Counter(label for unit in units for label in unit.labels)
    folds: list[list[int]] = [[] for _ in range(number)]
    held: list[Counter[str]] = [Counter() for _ in range(number)]
    for unit in sorted(units, key=lambda unit: -len(unit.indices)):
        if all(distinct[label] > 1 for label in unit.labels):
            crowding = [sum(counts[label] for label in unit.labels) for counts in held]
            emptiest = min(range(number), key=lambda fold: (crowding[fold], len(folds[fold])))
            folds[emptiest] += unit.indices
            held[emptiest].update(unit.labels)
    return [np.array(fold) for fold in folds if fold]
