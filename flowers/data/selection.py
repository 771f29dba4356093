"""The images that a job uses: labelled, readable and given a split, with an account of the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowers.data import label_patterns
from flowers.data.samples import (
    SPLITS,
    TAG_SEPARATOR,
    TRAIN,
    Entry,
    Skipped,
    Source,
    label_array,
    without_labels,
)
from flowers.data.split import Division, divide
from flowers.errors import FlowersError
from flowers.settings import SplitSettings
from flowers.system import console, storage

_MOST_UNREADABLE = 0.1
_WHERE_LABELS_ARE = {
    "directory": "Put each class in its own folder, and give data.path the folder that holds "
    "those. If a table lists the labels, give data.path that .csv file.",
    "tfrecord": "Name the label feature with data.label_key; `flowers inspect` lists them.",
    "npy": "Store labels with the images, as x_train and y_train in one folder or .npz.",
    "csv": "Name the label column with data.label_key.",
    "parquet": "Name the label column with data.label_key.",
    "webdataset": "Give each image a .cls file, or name a key of its .json with data.label_key.",
}


@dataclass(frozen=True)
class Selection:
    entries: Sequence[Entry]
    splits: Sequence[str | None]
    """For each entry, its split, or None if it is left out."""
    classes: list[str]
    skipped: list[Skipped]
    own_splits: frozenset[str] = frozenset()
    """The held-out splits that the data itself gave."""

    @cached_property
    def labels(self) -> np.ndarray:
        """For each entry, the index of its class; or for multi-label data, a row of 0 and 1."""
        return label_array([entry.sample for entry in self.entries], self.classes)

    @property
    def is_multi_label(self) -> bool:
        return self.labels.ndim == 2

    def rows(self, *splits: str) -> np.ndarray:
        """Indices of entries, ordered by content, so that no result depends on file names."""
        rows = [index for index, split in enumerate(self.splits) if split in splits]
        return np.array(sorted(rows, key=lambda index: self.entries[index].content_hash), np.intp)

    def digest(self) -> str:
        """A hash that is the same for the same images with the same labels and splits."""
        placed = zip(self.entries, self.splits, strict=True)
        return storage.short_hash(
            sorted((one.content_hash, one.sample.label, str(split)) for one, split in placed)
        )

    def counts(self) -> dict[str, int]:
        counts = Counter(self.splits)
        return {**{split: counts[split] for split in SPLITS}, "skipped": len(self.skipped)}


def require_labels(source: Source) -> None:
    if not source.classes:
        raise FlowersError(f"The images have no labels. {_where_labels_are(source)}")


def require_classes(source: Source, classes: Sequence[str]) -> None:
    require_labels(source)
    if len(classes) < 2:
        found = f"only one class, {classes[0]}" if classes else "no class with a usable image"
        raise FlowersError(
            f"The data has {found}, and a classifier needs at least two classes. "
            + _where_labels_are(source)
        )
    if broken := [name for name in classes if name.splitlines() != [name]]:
        raise FlowersError(f"The class name {broken[0]!r} has a line break. Rename it.")
    if source.is_multi_label and (joined := [name for name in classes if TAG_SEPARATOR in name]):
        raise FlowersError(
            f"The label {joined[0]!r} has a {TAG_SEPARATOR}, which flowers writes between an "
            "image's labels. Rename it."
        )


def _where_labels_are(source: Source) -> str:
    advice = source.label_advice or label_patterns.advice(source.samples)
    return advice or _WHERE_LABELS_ARE[source.kind]


def require_readable(unreadable: Sequence[Skipped], total: int) -> None:
    require_few_unreadable(unreadable, total)
    if unreadable:
        first = unreadable[0]
        images = console.count(len(unreadable), "unreadable image")
        console.warn(f"Skipped {images}, such as {first.sample} ({first.reason}).")


def require_few_unreadable(unreadable: Sequence[Skipped], total: int) -> None:
    if len(unreadable) > max(1, _MOST_UNREADABLE * total) or len(unreadable) == total:
        reasons = Counter(item.reason for item in unreadable).most_common(3)
        examples = {item.reason: item.sample for item in reversed(unreadable)}
        listed = "".join(f"\n  {n:,} like {examples[reason]}: {reason}" for reason, n in reasons)
        raise FlowersError(
            f"{len(unreadable):,} of {total:,} images are unreadable, which is more than a tenth. "
            f"Repair or remove them.{listed}"
        )


def leave_out_unlabelled(source: Source) -> list[Skipped]:
    unlabelled = without_labels(source.samples)
    if unlabelled:
        images = console.count(len(unlabelled), "image")
        console.warn(f"Left out {images} with no label, such as {unlabelled[0].sample}.")
    return unlabelled


def select(
    source: Source, entries: Sequence[Entry], unreadable: list[Skipped], settings: SplitSettings
) -> Selection:
    """Divide the data. `entries` and `unreadable` are what became of its labelled samples."""
    require_readable(unreadable, len(entries) + len(unreadable))
    unlabelled = leave_out_unlabelled(source)
    division = divide(entries, settings)
    selection = selection_of(source, entries, division, unreadable + unlabelled)
    for note in division.notes:
        console.say(note)
    for warning in (*division.warnings, *lost_class_warnings(source, selection)):
        console.warn(warning)
    return selection


def selection_of(
    source: Source, entries: Sequence[Entry], division: Division, skipped: list[Skipped]
) -> Selection:
    """`skipped` are the images that were left out before the division."""
    placed = zip(entries, division.splits, strict=True)
    used = {tag for entry, split in placed if split for tag in entry.sample.tags}
    classes = [name for name in source.classes if name in used]
    return Selection(
        entries, division.splits, classes, skipped + division.skipped, division.own_splits
    )


def lost_class_warnings(source: Source, selection: Selection) -> list[str]:
    used = set(selection.classes)
    lost = [name for name in source.classes if name not in used]
    return [f"These classes have no usable image: {console.first_few(lost)}"] if lost else []


def require_trainable(source: Source, selection: Selection) -> None:
    for warning in training_warnings(source, selection):
        console.warn(warning)


def training_warnings(source: Source, selection: Selection) -> list[str]:
    """What training would warn of. It raises what training would stop at."""
    require_classes(source, selection.classes)
    trained = {tag for row in selection.rows(TRAIN) for tag in selection.entries[row].sample.tags}
    if len(trained) < 2:
        raise FlowersError(
            "Fewer than two classes have training images. Check the data's own split, and that "
            "its groups, if any, don't reach into every split."
        )
    untrained = [name for name in selection.classes if name not in trained]
    if not untrained:
        return []
    return [
        "These classes have no training images, so the model can't learn them: "
        f"{console.first_few(untrained)}. Check that each split spells them alike."
    ]
