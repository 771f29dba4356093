"""Images that must stay together in a split or a fold form a unit."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from flowers.data.graphs import components
from flowers.data.samples import NO_LABEL, TRAIN, Entry, Sample
from flowers.settings import SplitSettings

_ROBOFLOW_NAME = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{16,}[^/]*$")


@dataclass
class Unit:
    indices: list[int]
    labels: Counter[str]
    """The number of its images in each stratum."""
    split: str = TRAIN
    is_free: bool = True
    """Whether it may still be held out."""


def line_up(
    entries: Sequence[Entry],
    indices: Sequence[int],
    settings: SplitSettings,
    together: Iterable[Sequence[int]] = (),
) -> list[Unit]:
    """Join identical and related images into units, in seeded order.

    `together` has further sets of indices that must not be parted.
    """
    first_with: dict[tuple[str, str], int] = {}
    pairs = [
        (index, first_with.setdefault(key, index))
        for index in indices
        for key in _ties(entries[index], settings)
    ]
    chosen = set(indices)
    for family in together:
        pairs += pairwise(index for index in family if index in chosen)

    def place(unit: list[int]) -> bytes:
        content = min(entries[index].content_hash for index in unit)
        return hashlib.sha256(f"{settings.seed}:{content}".encode()).digest()

    strata = strata_of([entry.sample for entry in entries])
    return [
        Unit(unit, Counter(strata[index] for index in unit))
        for unit in sorted(components(pairs), key=place)
    ]


def strata_of(samples: Sequence[Sample]) -> list[str]:
    """For each image, the class that it is dealt out by: of several, the rarest."""
    sizes = Counter(tag for sample in samples for tag in sample.tags)
    return [min(sample.tags, key=sizes.__getitem__, default=NO_LABEL) for sample in samples]


def _ties(entry: Entry, settings: SplitSettings) -> Iterator[tuple[str, str]]:
    """Images that share any of these belong to one unit."""
    sample, pattern = entry.sample, settings.group_by
    yield "image", entry.identity
    if sample.group is not None:
        yield "column", sample.group
    if "_nohash_" in sample.name:
        yield "nohash", sample.name.rpartition("/")[2].partition("_nohash_")[0]
    # Roboflow calls a photo's copies NAME_jpg.rf.HASH. It splits before it copies, so one name in
    # two of its splits, or in two classes, is two photos.
    if ".rf." in sample.name and (match := _ROBOFLOW_NAME.search(sample.name)):
        own_split = sample.split if settings.own else None
        yield "roboflow", repr((own_split, sample.label, match[1]))
    if pattern and (match := re.search(pattern, sample.name)):
        yield "pattern", repr(match.groups() or match[0])
