"""Any source to a directory, TFRecord shards or arrays, with its labels, names and split."""

import glob
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from flowers import console, storage
from flowers.data import decode, labels, versions, writers
from flowers.data.samples import SPLITS, Content, Entry, Skipped, Source, content_hash, hash_samples
from flowers.data.selection import Selection, require_labels, select
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import SplitSettings

_ENDING_BYTES = 256


@dataclass(frozen=True)
class Target:
    path: Path
    form: str
    shards: int | None = None
    compression: str = "none"
    force: bool = False

    def __post_init__(self) -> None:
        is_array_file = self.path.suffix in (".npy", ".npz")
        if is_array_file != (self.form == "npy"):
            wanted = "end in .npz (compact) or .npy (the classic bundle)"
            raise FlowersError(
                f"With --to {self.form}, the destination must "
                f"{wanted if self.form == 'npy' else 'be a folder'}. Received: {self.path}"
            )
        if self.form != "tfrecord" and (self.shards or self.compression != "none"):
            raise FlowersError("--shards and --compression go only with --to tfrecord.")

    @property
    def folder(self) -> Path:
        return self.path.parent if self.form == "npy" else self.path

    def replaced(self) -> list[Path]:
        """What an earlier conversion to this destination would have written, where it exists."""
        if self.form == "npy":
            labels_file = [self.path.with_suffix(".labels.txt")] * (self.path.suffix == ".npy")
            paths = [self.path, *labels_file]
        else:
            shards = self.path.glob(f"{glob.escape(self.path.name)}-*.tfrecords-*-of-*")
            paths = [
                *shards,
                *(self.path / name for name in (*SPLITS, "labels.txt", versions.FILE)),
            ]
        return [path for path in paths if path.exists() or path.is_symlink()]

    def require_free(self, data: Path) -> None:
        """Refuse before any work what would overwrite something, or the data itself."""
        is_folder = self.form != "npy"
        if self.path.exists() and self.path.is_dir() != is_folder:
            raise FlowersError(
                f"{self.path} isn't a {'folder' if is_folder else 'file'}. Choose another name."
            )
        for path in [self.path] if is_folder and any(self.path.glob("*")) else self.replaced():
            storage.require_replaceable(path, self.force)
        data, own = data.resolve(), self.path.resolve()
        if data.is_relative_to(own) or (is_folder and data.is_dir() and own.is_relative_to(data)):
            raise FlowersError(f"{self.path} overlaps the data. Choose a destination outside it.")
        if is_folder and not (self.path / versions.FILE).exists() and (others := self.replaced()):
            raise FlowersError(
                f"{others[0]} isn't from an earlier conversion, so it is never replaced. "
                "Choose another destination."
            )


def prepare(source: Source, settings: SplitSettings) -> Selection:
    """The split that training would make, without decoding every image."""
    require_labels(source)
    by_ending: dict[object, set[str]] = defaultdict(set)

    def check(content: Content, digest: str) -> None:
        header = decode.check(content)
        if isinstance(content, bytes):
            by_ending[header, content[-_ENDING_BYTES:]].add(digest)

    entries, unreadable = hash_samples(source.labelled, check)
    # Copies that differ only in metadata end alike, so only files that do are decoded.
    alike = {one for hashes in by_ending.values() if len(hashes) > 1 for one in hashes}
    entries = [_with_pixels(entry) if entry.content_hash in alike else entry for entry in entries]
    return select(source, entries, unreadable, settings)


def _with_pixels(entry: Entry) -> Entry:
    with suppress(UnreadableImage):
        pixels = decode.decode(entry.sample.content(), writers.ARRAY_SIDE)
        return replace(entry, pixel_hash=content_hash(pixels))
    return entry


def convert(source: Source, settings: SplitSettings, target: Target) -> Selection:
    selection = prepare(source, settings)
    if not selection.classes:
        raise FlowersError("No usable image is left to write.")
    target.path.parent.mkdir(parents=True, exist_ok=True)
    beside = target.path if target.path.is_dir() else target.path.parent
    while True:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=beside) as scratch:
            staged = Path(scratch, "new")
            staged.mkdir()
            try:
                _write(selection, target, staged)
            except writers.FailedLate as failure:
                selection = _without(selection, failure)
                continue
            _publish(staged, target)
            return selection


def _write(selection: Selection, target: Target, folder: Path) -> None:
    name = target.path.name
    if target.form == "npy":
        (writers.npz if name.endswith(".npz") else writers.bundle)(selection, folder / name)
        return
    versions.mark(folder)
    if target.form == "directory":
        writers.directory(selection, folder)
        return
    labels.write(folder / "labels.txt", selection.classes)
    for split, samples in writers.parts(selection).items():
        if samples:
            prefix = folder / f"{name}-{split}.tfrecords"
            writers.shards(samples, selection.classes, prefix, target.shards, target.compression)


def _publish(staged: Path, target: Target) -> None:
    """Only renames, and nothing of the user's but an earlier conversion makes way."""
    if not target.folder.exists():
        staged.rename(target.folder)
        return
    for path in target.replaced():
        path.rename(staged.with_name(f"old-{path.name}"))
    for path in sorted(staged.iterdir()):
        path.rename(target.folder / path.name)


def _without(selection: Selection, failure: writers.FailedLate) -> Selection:
    console.warn(f"Skipped {failure.sample.name} ({failure.reason}), and starting again.")
    splits = [
        None if entry.sample is failure.sample else split
        for entry, split in zip(selection.entries, selection.splits, strict=True)
    ]
    skipped = [*selection.skipped, Skipped(failure.sample.name, failure.reason)]
    return replace(selection, splits=splits, skipped=skipped)
