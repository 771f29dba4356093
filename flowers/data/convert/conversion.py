"""Any source to a directory, TFRecord shards or arrays, with its labels, names and split."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from flowers.data import labels
from flowers.data.convert import writers
from flowers.data.images import decode
from flowers.data.quick_selection import select_quickly
from flowers.data.samples import SPLITS, Skipped, Source
from flowers.data.selection import Selection
from flowers.data.sources import files, groups_file, versions
from flowers.data.units import line_up
from flowers.errors import FlowersError
from flowers.settings import SplitSettings
from flowers.system import console, storage, written
from flowers.system.written import Written


@dataclass(frozen=True)
class Target:
    """Where a conversion goes, and in what form."""

    path: Path
    form: str
    shards: int | None = None
    compression: str = "none"
    force: bool = False

    def __post_init__(self) -> None:
        is_array_file = self.path.suffix in (".npy", ".npz")
        if is_array_file != (self.form == "npy"):
            wanted = "be a folder"
            if self.form == "npy":
                wanted = "end in .npz (compact) or .npy (the classic bundle)"
            raise FlowersError(
                f"With --to {self.form}, the destination must {wanted}. Received: {self.path}"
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
            beside = (".labels.txt", f".{groups_file.FILE}") if is_bundle else ()
            return [self.path, *map(self.path.with_suffix, beside)]
        paths = [self.path / name for name in (versions.FILE, "labels.txt", groups_file.FILE)]
        if not paths[0].exists():
            paths += self.added_files()
        elif self.form == "tfrecord":  # Shards beside folders of photos would no longer be read.
            paths += [path for path in self.added_files() if decode.has_image_suffix(path.name)]
        return paths


def _walk(folder: Path) -> Iterable[str]:
    return files.walk(folder) if folder.is_dir() else ()


def convert(source: Source, settings: SplitSettings, target: Target) -> Selection:
    written.require_no_input(target.written.files(), map(Path, source.files))
    kept = target.added_files()
    selection = select_quickly(source, settings)
    if not selection.classes:
        raise FlowersError("No usable image is left to write.")
    selection = _with_named_groups(selection, settings)
    target.path.parent.mkdir(parents=True, exist_ok=True)
    beside = target.path if target.path.is_dir() else target.path.parent
    while True:  # Until no image fails in mid-write.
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


def _with_named_groups(selection: Selection, settings: SplitSettings) -> Selection:
    """With `group` set on all related images, since a pattern or a file name may not survive."""
    entries = list(selection.entries)
    for unit in line_up(entries, selection.rows(*SPLITS).tolist(), settings):
        members = [entries[index] for index in unit.indices]
        names = [entry.sample.group for entry in members if entry.sample.group]
        if not names and len({entry.identity for entry in members}) > 1:
            names = [entry.content_hash for entry in members]
        if not names:
            continue
        for index in unit.indices:
            sample = replace(entries[index].sample, group=min(names))
            entries[index] = replace(entries[index], sample=sample)
    return replace(selection, entries=entries)


def _write(selection: Selection, target: Target, folder: Path) -> None:
    name = target.path.name
    if target.form == "npy":
        write = writers.npz if name.endswith(".npz") else writers.bundle
        write(selection, folder / name)
        return
    versions.mark(folder, selection.is_multi_label)
    if target.form == "directory":
        writers.directory(selection, folder)
        return
    labels.write(folder / "labels.txt", selection.classes)
    for split, samples in writers.samples_by_split(selection).items():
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
