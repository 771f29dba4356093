"""From labels as a source stores them (ids, text or lists of those) to its samples' classes."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from flowers.data import labels, spellings, tags
from flowers.data.samples import Label, Source

StoredLabel = int | str | tuple[int | str, ...] | None
NameIds = Callable[[Collection[int]], dict[int, str]]
"""Finds a name for each id. An id that gets none is no label."""

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d{0,17})(?:[.,]0+)?")


def attach(
    source: Source,
    stored: Sequence[StoredLabel],
    name_ids: NameIds,
    separator: str | None = None,
    may_have_none: bool = False,
    order: Sequence[str] = (),
) -> None:
    """Give the source's samples these labels, and the source its classes.

    Lists that never hold two labels are ordinary classes. An empty one then means an unlabelled
    image, unless the data says that an image `may_have_none`. `order` is that of text labels.
    """
    stored = divided(source, stored, separator)
    ids = {item for label in stored for item in items_of(label) if isinstance(item, int)}
    names = labels.names_or_ids(source, ids, lambda: name_ids(ids))
    named = [None if label is None else _named(label, names) for label in stored]
    named = _without_hidden_splits(source, named)
    sizes = {len(label) for label in named if label is not None}
    is_multi_label = max(sizes, default=0) > 1 or (
        sizes == {0, 1} and (may_have_none or bool(separator))
    )
    source.samples = [
        replace(sample, label=label if is_multi_label else _only(label))
        for sample, label in zip(source.samples, named, strict=True)
    ]
    if any(isinstance(item, str) for label in stored for item in items_of(label)):
        spellings.take_classes_from_labels(source, order)
    else:
        source.classes = list(names.values())
    if is_multi_label:
        source.notes.append("An image may have several labels, or none.")


def divided(
    source: Source, stored: Sequence[StoredLabel], separator: str | None
) -> Sequence[StoredLabel]:
    """With each text divided into tags. Without a separator, text that seems to need one stops."""
    if separator is None:
        texts = {label for label in stored if isinstance(label, str)}
        source.label_error = source.label_error or tags.undivided(texts)
    if not separator or not any(isinstance(label, str) for label in stored):
        return stored
    return with_ids(
        [tags.split(label, separator) if isinstance(label, str) else label for label in stored]
    )


def with_ids(stored: Sequence[StoredLabel]) -> Sequence[StoredLabel]:
    """If all of the text is whole numbers, those are ids."""
    texts = {item for label in stored for item in items_of(label) if isinstance(item, str)}
    ids: dict[int | str, int] = {
        text: int(match[1]) for text in texts if (match := _WHOLE_NUMBER.fullmatch(text))
    }
    if len(ids) < len(texts):
        return stored

    def converted(label: StoredLabel) -> StoredLabel:
        if isinstance(label, tuple):
            return tuple(ids.get(item, item) for item in label)
        return ids.get(label, label) if isinstance(label, str) else label

    return [converted(label) for label in stored]


def items_of(label: StoredLabel) -> Iterable[int | str]:
    if isinstance(label, tuple):
        return label
    return () if label is None or label == "" else (label,)


def _named(label: StoredLabel, names: dict[int, str]) -> tuple[str, ...] | None:
    found = {names.get(item) if isinstance(item, int) else item for item in items_of(label)}
    if found == {None}:  # Only the id that means "unlabelled".
        return None
    return tuple(sorted(name for name in found if name))


def _without_hidden_splits(
    source: Source, named: list[tuple[str, ...] | None]
) -> list[tuple[str, ...] | None]:
    """A split in which no image has any label is one whose labels are withheld."""
    pairs = list(zip((sample.split for sample in source.samples), named, strict=True))
    with_labels = {split for split, label in pairs if label}
    return [label if split in with_labels else None for split, label in pairs]


def _only(label: tuple[str, ...] | None) -> Label | None:
    return label[0] if label else None
