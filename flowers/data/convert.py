"""Any source to a directory, TFRecord shards or arrays, with its labels, names and split."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from flowers import console, storage, written
from flowers.data import decode, files, groups, labels, versions, writers
from flowers.data.samples import SPLITS, Content, Entry, Skipped, Source, content_hash, hash_samples
from flowers.data.selection import Selection, require_labels, select
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import SplitSettings
from flowers.written import Written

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
    def written(self) -> Written:
        if self.form == "npy":
            return Written(self.path.parent, self.path.name)
        return Written(self.path, "(conversion)")

    def require_free(self, data: Path) -> None:
        """Refuse before any work what would overwrite something, or the data itself."""
        is_folder = self.form != "npy"
        if self.path.exists() and self.path.is_dir() != is_folder:
            raise FlowersError(
                f"{self.path} isn't a {'folder' if is_folder else 'file'}. Choose another name."
            )
        data, own = data.resolve(), self.path.resolve()
        if data.is_relative_to(own) or (is_folder and data.is_dir() and own.is_relative_to(data)):
            raise FlowersError(f"{self.path} overlaps the data. Choose a destination outside it.")
        if not is_folder or any(self.path.glob("*")):
            storage.require_replaceable(self.path, self.force)
        self.written.require_only_own(self._files_in_the_way())

    def added_files(self) -> list[Path]:
        """What someone else put into the split folders, or changed there."""
        if self.form == "npy":
            return []
        found = [self.path / split / name for split in SPLITS for name in _walk(self.path / split)]
        return sorted(set(found) - set(self.written.files())) if found else []

    def _files_in_the_way(self) -> list[Path]:
        if self.form == "npy":
            is_bundle = self.path.suffix == ".npy"
            beside = (".labels.txt", f".{groups.FILE}") if is_bundle else ()
            return [self.path, *map(self.path.with_suffix, beside)]
        paths = [self.path / name for name in (versions.FILE, "labels.txt", groups.FILE)]
        if not paths[0].exists():
            paths += self.added_files()
        elif self.form == "tfrecord":  # Shards beside folders of photos would no longer be read.
            paths += [path for path in self.added_files() if decode.has_image_suffix(path.name)]
        return paths


def _walk(folder: Path) -> Iterable[str]:
    return files.walk(folder) if folder.is_dir() else ()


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
    written.require_no_input(target.written.files(), map(Path, source.files))
    kept = target.added_files()
    selection = prepare(source, settings)
    if not selection.classes:
        raise FlowersError("No usable image is left to write.")
    selection = groups.named(selection, settings)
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
            target.written.publish(staged)
            break
    if kept:
        console.warn(
            f"Kept {console.count(len(kept), 'file')} that flowers didn't write, such as "
            f"{kept[0]}. Training on {target.path} includes such images."
        )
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


def _without(selection: Selection, failure: writers.FailedLate) -> Selection:
    console.warn(f"Skipped {failure.sample.name} ({failure.reason}), and starting again.")
    splits = [
        None if entry.sample is failure.sample else split
        for entry, split in zip(selection.entries, selection.splits, strict=True)
    ]
    skipped = [*selection.skipped, Skipped(failure.sample.name, failure.reason)]
    return replace(selection, splits=splits, skipped=skipped)
