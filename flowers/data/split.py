"""Dividing images into training, validation and test sets, by their content and a seed.

Units of images are lined up by a seeded hash of their content. The test set is taken from the
front of the line and the validation set from the back, so a new image displaces at most a neighbour
at each boundary.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flowers.data.samples import NO_LABEL, SPLITS, TEST, TRAIN, VALIDATION, Entry, Skipped
from flowers.data.units import Unit, line_up, strata_of
from flowers.errors import FlowersError
from flowers.settings import USUAL_SPLIT, SplitSettings
from flowers.system import console, csv_files
from flowers.system.storage import user_path

_FEWEST_TO_DIVIDE = 3


@dataclass
class Division:
    splits: list[str | None]
    """For each entry, its split, or None if it is left out."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    own_splits: frozenset[str] = frozenset()
    """The held-out splits that the data itself gave."""

    def leave_out(self, index: int, entry: Entry, reason: str) -> None:
        self.splits[index] = None
        self.skipped.append(Skipped(entry.sample.name, reason))


def divide(entries: Sequence[Entry], settings: SplitSettings) -> Division:
    """Give each entry a split, or leave it out. Every entry must have a label."""
    _require_match(entries, settings.group_by)
    shares = {VALIDATION: settings.validation, TEST: settings.test}
    division = Division([TRAIN] * len(entries))
    _leave_out_conflicts(entries, division)
    kept = [index for index, split in enumerate(division.splits) if split]
    units = line_up(entries, kept, settings)

    own = _given(entries, kept) if settings.own else {}
    reused = _reused(entries, settings.reuse) if settings.reuse else {}
    _keep_given(units, own | reused, shares, entries, division)
    for unit in units:
        unit.is_free = unit.split == TRAIN and reused.keys().isdisjoint(unit.indices)
    # The data's own splits are complete. Any other, reused or not, takes in new training images.
    mixed = {name for index, name in reused.items() if own.get(index) != name}
    division.own_splits = frozenset(name for name in set(own.values()) - mixed if shares.get(name))
    open_shares = {
        name: share for name, share in shares.items() if share and name not in division.own_splits
    }
    if own:
        which = "the reused split, and for new images " if reused else ""
        note = f"Keeping {which}the data's own split."
        if open_shares:
            note += f" The {' and '.join(open_shares)} images are taken from training."
        division.notes.append(note)
        _warn_of_idle_settings(settings, division)
    if open_shares:
        others = [unit for unit in units if unit.split not in division.own_splits]
        _hold_out(others, open_shares, division)

    for unit in units:
        for index in unit.indices:
            division.splits[index] = unit.split
    return division


def _idle_settings(own_splits: frozenset[str], settings: SplitSettings) -> list[str]:
    """The names in `split` whose value makes no difference, given the data's own splits."""
    shares = {VALIDATION: settings.validation, TEST: settings.test}
    is_drawn = any(share and name not in own_splits for name, share in shares.items())
    is_seed_idle = bool(own_splits) and not is_drawn and not settings.folds
    return sorted(own_splits) + (["seed"] if is_seed_idle else [])


def _warn_of_idle_settings(settings: SplitSettings, division: Division) -> None:
    changed = [
        f"split.{name}"
        for name in _idle_settings(division.own_splits, settings)
        if getattr(settings, name) != getattr(USUAL_SPLIT, name)
    ]
    if changed:
        division.warnings.append(
            f"The data has its own split, so {' and '.join(changed)} can change nothing. "
            "To divide it afresh, add split.own=false."
        )
    if settings.folds and division.own_splits:
        division.notes.append(
            "Folds leave out the data's own held-out images. To mix those in, add split.own=false."
        )


def _require_match(entries: Sequence[Entry], pattern: str | None) -> None:
    if pattern and entries and not any(re.search(pattern, one.sample.name) for one in entries):
        raise FlowersError(
            f"split.group_by={pattern} matches no image's name, such as "
            f"{entries[0].sample.name}. It is a regular expression, as in 'patient_\\d+'."
        )


def _leave_out_conflicts(entries: Sequence[Entry], division: Division) -> None:
    labels = defaultdict(set)
    for entry in entries:
        labels[entry.identity].add(entry.sample.label_text or NO_LABEL)
    for index, entry in enumerate(entries):
        if len(found := labels[entry.identity]) > 1:
            listed = " and ".join(sorted(found))
            division.leave_out(index, entry, f"identical images have conflicting labels: {listed}")
    if division.skipped:
        images = console.count(len(division.skipped), "image")
        division.warnings.append(f"Left out {images} that are identical but labelled differently.")


def _given(entries: Sequence[Entry], indices: list[int]) -> dict[int, str]:
    """The data's own split, by index. Empty unless that has at least two parts."""
    given = {index: split for index in indices if (split := entries[index].sample.split)}
    names = set(given.values())
    if len(given) < len(indices):
        names.add(TRAIN)
    if len(names) < 2:
        return {}
    if TRAIN not in names:  # Then validation is all there is to learn from.
        return {index: TEST if split == TEST else TRAIN for index, split in given.items()}
    return {index: given.get(index, TRAIN) for index in indices}


def _reused(entries: Sequence[Entry], run: str) -> dict[int, str]:
    """By index, the split in which an earlier run had each of its images."""
    path = user_path(run)
    path = path / "split.csv" if path.is_dir() else path
    rows = csv_files.read(path) if path.is_file() else []
    earlier = {row.get("content_hash"): row["split"] for row in rows if row.get("split") in SPLITS}
    hashes = enumerate(entry.content_hash for entry in entries)
    if reused := {index: earlier[content] for index, content in hashes if content in earlier}:
        return reused
    problem = "shares no image with this data" if earlier else "isn't a run's split.csv"
    raise FlowersError(f"split.reuse: {path} {problem}. Name an earlier run on these images.")


def _keep_given(
    units: list[Unit],
    given: Mapping[int, str],
    shares: Mapping[str, float],
    entries: Sequence[Entry],
    division: Division,
) -> None:
    """Put each unit in the latest split that it was given, leaving out its earlier members."""
    before, strata = len(division.skipped), strata_of([entry.sample for entry in entries])
    # A share of 0 asks for no such split, so its images go to training.
    given = {index: split if shares.get(split) else TRAIN for index, split in given.items()}
    for unit in units:
        known = {index: given[index] for index in unit.indices if index in given}
        if not known:
            continue
        unit.split = max(known.values(), key=SPLITS.index)
        held = {entries[index].identity for index in known if known[index] == unit.split}
        for index in (index for index in known if known[index] != unit.split):
            what = "an identical image" if entries[index].identity in held else "its group"
            division.leave_out(index, entries[index], f"{what} is also in the {unit.split} split")
        unit.indices = [index for index in unit.indices if division.splits[index]]
        unit.labels = Counter(strata[index] for index in unit.indices)
    if dropped := len(division.skipped) - before:
        division.warnings.append(
            f"Left out {console.count(dropped, 'image')} whose copy or group is also in a later "
            "split (train, validation, test)."
        )


def _hold_out(units: list[Unit], shares: Mapping[str, float], division: Division) -> None:
    """Move free units from training until each class is as near to its shares as it can be."""
    images: Counter[str] = Counter()
    for unit in units:
        images.update(unit.labels)
    distinct = Counter(label for unit in units for label in unit.labels)
    small = {label for label in distinct if distinct[label] < _FEWEST_TO_DIVIDE}
    if small:
        division.warnings.append(
            f"Too few distinct images (or groups) to hold any out, so these classes are only "
            f"trained on: {console.first_few(sorted(small), 50)}"
        )
    targets = {label: _apportion(number, shares) for label, number in images.items()}
    spare = Counter(label for unit in units if unit.split == TRAIN for label in unit.labels)
    movable = [unit for unit in units if unit.is_free and small.isdisjoint(unit.labels)]
    order = [split for split in (TEST, VALIDATION) if split in shares]
    for position, split in enumerate(order):
        wanted = {label: target[split] for label, target in targets.items()}
        held: Counter[str] = Counter()
        for unit in units:
            if unit.split == split:
                held.update(unit.labels)
        line = movable if split == TEST else movable[::-1]
        # Each class keeps a unit for training, and one for each split still to be filled.
        _take(line, split, wanted, held, spare, reserve=len(order) - position)


def _take(
    line: list[Unit],
    split: str,
    wanted: Mapping[str, int],
    held: Counter[str],
    spare: Counter[str],
    reserve: int,
) -> None:
    """Move units into `split`, from the front of the line.

    By class, `wanted` and `held` count the split's images, and `spare` the units left in training,
    of which `reserve` must stay.
    """

    def move(unit: Unit) -> None:
        if unit.split == TRAIN and all(spare[label] > reserve for label in unit.labels):
            unit.split = split
            held.update(unit.labels)
            spare.subtract(unit.labels.keys())

    for unit in line:
        gaps = [(wanted[label] - held[label], size) for label, size in unit.labels.items()]
        brings_closer = sum(abs(gap - size) - abs(gap) for gap, size in gaps) < 0
        if brings_closer:
            move(unit)
    # Where every unit overshoots, the smallest still has to represent the class.
    for unit in sorted(line, key=lambda unit: len(unit.indices)):
        if not all(held[label] for label in unit.labels):
            move(unit)


def _apportion(number: int, shares: Mapping[str, float]) -> dict[str, int]:
    """The whole numbers nearest to the shares, with at least one in each split."""
    exact = {name: round(number * share, 6) for name, share in shares.items()}
    exact[TRAIN] = round(number - sum(exact.values()), 6)
    counts = {name: max(1, math.floor(value)) for name, value in exact.items()}
    while sum(counts.values()) < number:
        counts[max(exact, key=lambda name: round(exact[name] - counts[name], 6))] += 1
    return counts
