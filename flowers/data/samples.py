"""What a source yields. A sample is read on demand and decoded by someone else."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flowers.data.images.pixels import KeptRange, ValueRange
from flowers.data.images.views import WHOLE, View
from flowers.errors import FlowersError, UnreadableImage
from flowers.system import console
from flowers.system.parallel import ordered_map

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "eval"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}

TAG_SEPARATOR = "|"
"""Between an image's labels, wherever flowers writes them in one cell."""
NO_LABEL = "(none)"
"""What messages and pages show for an image that has none of the labels."""

Label = str | tuple[str, ...]
"""One class; or, in multi-label data, all that an image has, sorted. That may be none."""

Content = bytes | np.ndarray
"""An encoded image, or uint8 pixels as (height, width, channels)."""


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    label: Label | None
    read: Callable[[], Content]
    """Call `content` instead, which turns a failure into `UnreadableImage`."""
    split: str | None = None
    """The split that the data itself gives it."""
    group: str | None = None
    view: View = WHOLE

    @property
    def tags(self) -> tuple[str, ...]:
        """Every class that it has."""
        return (self.label,) if isinstance(self.label, str) else self.label or ()

    @property
    def label_text(self) -> str:
        return TAG_SEPARATOR.join(self.tags)

    def with_classes_renamed(self, names: Mapping[str, str]) -> "Sample":
        if not any(tag in names for tag in self.tags):
            return self
        tags = tuple(sorted({names.get(tag, tag) for tag in self.tags}))
        return replace(self, label=tags[0] if isinstance(self.label, str) else tags)

    def content(self) -> Content:
        try:
            return self.read()
        except OSError as error:
            raise UnreadableImage(f"can't be read: {error.strerror or error}") from error


@dataclass(frozen=True, slots=True)
class Entry:
    """A sample that has been read."""

    sample: Sample
    content_hash: str
    pixel_hash: str | None = None
    """Known once decoded. It also matches copies that differ only in metadata or container."""

    @property
    def identity(self) -> str:
        """The same for identical images."""
        return self.pixel_hash or self.content_hash


@dataclass(frozen=True, slots=True)
class Skipped:
    sample: str
    reason: str


@dataclass
class Source:
    kind: str
    samples: list[Sample] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    """In the order of the source's ids, or sorted where it has none."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """The path of every file that it reads."""
    value_range: ValueRange = field(default_factory=ValueRange)
    """Of its bare pixels. A reader observes them, and then `settle_range` decides."""
    is_channels_first: bool = False
    label_error: FlowersError | None = None
    """Why the labels can't be trusted. It stops everything but predicting, which needs none."""
    label_advice: str = ""
    """Where the labels may be, if none were found."""

    @property
    def is_multi_label(self) -> bool:
        return have_tags(self.samples)

    @property
    def labelled(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.label is not None]

    def settle_range(self, chosen: list[float] | None, kept: KeptRange | None) -> None:
        """Decide black and white, given the user's range and that of a trained run, if any."""
        found = self.value_range
        found.settle(chosen, kept)
        if kept and not chosen and (doubt := found.doubt_about(kept)):
            self.warnings.append(doubt)
        elif found.is_needed:
            self.notes.append(
                f"Pixel values run from {found.black:g} to {found.white:g} (data.value_range)."
            )

    def announce(self) -> None:
        for note in self.notes:
            console.say(note)
        for warning in self.warnings:
            console.warn(warning)


def without_labels(samples: Iterable[Sample]) -> list[Skipped]:
    return [Skipped(sample.name, "no label") for sample in samples if sample.label is None]


def are_ids(classes: Sequence[str]) -> bool:
    return bool(classes) and all(name.isdecimal() for name in classes)


def have_tags(samples: Iterable[Sample]) -> bool:
    return any(isinstance(sample.label, tuple) for sample in samples)


def sorted_classes(samples: Sequence[Sample]) -> list[str]:
    names = sorted({tag for sample in samples for tag in sample.tags})
    return sorted(names, key=int) if are_ids(names) else names


def label_array(samples: Sequence[Sample], classes: Sequence[str]) -> np.ndarray:
    """Int32 indices into `classes`, or -1. For multi-label data, uint8 0/1 as (images, classes)."""
    ids = {name: index for index, name in enumerate(classes)}
    if not have_tags(samples):
        return np.array([ids.get(sample.label_text, -1) for sample in samples], np.int32)
    flags = np.zeros((len(samples), len(classes)), np.uint8)
    for row, sample in zip(flags, samples, strict=True):
        row[[ids[tag] for tag in sample.tags if tag in ids]] = 1
    return flags


def words(name: str) -> list[str]:
    """`X_train`, `trainX` and `x-train.00` all have the words `x` and `train`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_in(name: str) -> str | None:
    """The split that a name mentions last, as in `flowers_validation_00000-of-00005`."""
    return next(
        (_SPLIT_WORDS[word] for word in reversed(words(name)) if word in _SPLIT_WORDS), None
    )


def content_hash(content: Content) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    digest = hashlib.sha256(repr(content.shape).encode())
    digest.update(np.ascontiguousarray(content).data)
    return digest.hexdigest()


def hash_samples(
    samples: Sequence[Sample], check: Callable[[Content, str], object] | None = None
) -> tuple[list[Entry], list[Skipped]]:
    """Read every sample once. Skip those that can't be read or fail `check(content, hash)`."""

    def read(sample: Sample) -> Entry | Skipped:
        try:
            content = sample.content()
            entry = Entry(sample, content_hash(content))
            if check:
                check(content, entry.content_hash)
        except UnreadableImage as error:
            return Skipped(sample.name, str(error))
        return entry

    reading = ordered_map(read, samples, chunk=32)
    outcomes = list(console.progress("Reading", reading, total=len(samples), unit=" images"))
    return (
        [outcome for outcome in outcomes if isinstance(outcome, Entry)],
        [outcome for outcome in outcomes if isinstance(outcome, Skipped)],
    )
