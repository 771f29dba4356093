"""Tells a family of copies from a scene or a symbol that recurs, by the training labels.

Pixels alone can't: the frames of a clip match as closely as a camera's distinct pictures. But
copies have one label, and a class has more in it than one picture.
"""

from collections import Counter, defaultdict

import numpy as np

from flowers.audit.copies import Links, Pair, at_least
from flowers.audit.judge import Match
from flowers.data.graphs import components

_FEWEST_IN_A_SCENE = 8
_MOST_OF_A_CLASS = 0.7
_MOST_DISAGREEING, _FEWEST_DISAGREEING = 0.15, 3


def without_scenes(links: Links, labels: np.ndarray) -> Links:
    """`labels` has the class of each distinct training image, and -1 in every other row."""
    # Pictures of a scene may still have exact copies, so those links go last.
    for lowest, kept in ((Match.SURE, Match.SAME), (Match.SAME, None)):
        in_scenes = _rows_in_scenes(at_least(lowest, links), labels)
        links = {
            pair: match
            for pair, match in links.items()
            if match is kept or in_scenes.isdisjoint(pair)
        }
    return links


def _rows_in_scenes(pairs: list[Pair], labels: np.ndarray) -> set[int]:
    families = components(pairs)
    family_of = {row: number for number, family in enumerate(families) for row in family}
    agreements = defaultdict(list)
    for one, other in pairs:
        if min(labels[one], labels[other]) >= 0:
            agreements[family_of[one]].append(labels[one] == labels[other])
    members = [Counter(label for label in labels[rows].tolist() if label >= 0) for rows in families]
    sizes = Counter(labels.tolist())
    # If one family is most of a class, the class just looks like that, in its other families too.
    uniform = {
        label
        for counts in members
        for label, count in counts.items()
        if count >= max(_FEWEST_IN_A_SCENE, _MOST_OF_A_CLASS * sizes[label])
    }
    in_scenes = set()
    for number, (rows, counts) in enumerate(zip(families, members, strict=True)):
        most = max(_FEWEST_DISAGREEING, _MOST_DISAGREEING * len(agreements[number]))
        is_mixed = counts.total() >= _FEWEST_IN_A_SCENE and agreements[number].count(False) >= most
        if is_mixed or not uniform.isdisjoint(counts):
            in_scenes.update(rows)
    return in_scenes
