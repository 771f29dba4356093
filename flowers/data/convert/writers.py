"""Writing samples as a directory, TFRecord shards, an .npz or the classic bundle."""

import io
import math
import pickle
import random
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from flowers.data import labels
from flowers.data.images import decode
from flowers.data.samples import SPLITS, Content, Sample, label_array
from flowers.data.selection import Selection
from flowers.data.sources import files, groups_file, versions
from flowers.data.sources.arrays.reader import MAY_HAVE_NONE
from flowers.data.sources.tables.listing import ROBOFLOWS_TABLE
from flowers.data.sources.tfrecord import example, layout
from flowers.data.sources.tfrecord import shards as shard_files
from flowers.errors import FlowersError, UnreadableImage
from flowers.system import console, csv_files
from flowers.system.parallel import ordered_map

ARRAY_SIDE = 299
_SHARD_BYTES = 100 << 20
_SAMPLES_MEASURED = 50
_LONGEST_NAME_BYTES = 200
_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "JPEG2000": ".jp2", "HEIF": ".heic"}

Item = TypeVar("Item")


class FailedLate(Exception):
    """An image passed the quick check, and then couldn't be decoded."""

    def __init__(self, sample: Sample, reason: str) -> None:
        self.sample, self.reason = sample, reason


def samples_by_split(selection: Selection) -> dict[str, list[Sample]]:
    """The samples of each split. Their order, by content hash, is as good as shuffled."""
    return {
        split: [selection.entries[row].sample for row in selection.rows(split)] for split in SPLITS
    }


def directory(selection: Selection, folder: Path) -> None:
    """SPLIT/CLASS/NAME, with each file's original bytes.

    Multi-label data has SPLIT/NAME, and a table of 0/1 columns in each split's folder.
    """
    unfit = [name for name in selection.classes if name != _safe_name(name)]
    if unfit and not selection.is_multi_label:
        raise FlowersError(
            f"The class {unfit[0]!r} can't be the name of a folder. "
            "Rename it with data.labels, or convert to tfrecord or npy."
        )
    taken: set[str] = set()
    written: dict[Path, Sample] = {}
    for split, samples in samples_by_split(selection).items():
        encoded = ordered_map(_encoded, samples, chunk=16)
        for sample, (content, kind, _, _) in zip(
            samples, _with_progress(encoded, samples), strict=True
        ):
            own_folder = "" if selection.is_multi_label else sample.label_text
            path = folder / split / own_folder / _file_name(sample, kind)
            stem, number = path.stem, 1
            while str(path).casefold() in taken:
                number += 1
                path = path.with_stem(f"{stem}_{number}")
            taken.add(str(path).casefold())
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            written[path.relative_to(folder)] = sample
    if selection.is_multi_label:
        _write_flag_tables(folder, written, selection.classes)
    else:
        groups = {path.as_posix(): sample.group for path, sample in written.items()}
        groups_file.write(folder / groups_file.FILE, groups)


def _write_flag_tables(folder: Path, written: dict[Path, Sample], classes: list[str]) -> None:
    has_groups = any(sample.group for sample in written.values())
    for split in {path.parts[0] for path in written}:
        samples = {path.name: one for path, one in written.items() if path.parts[0] == split}
        flags = label_array(list(samples.values()), classes).tolist()
        rows = [[name, *row] for name, row in zip(samples, flags, strict=True)]
        header = ["filename", *classes]
        if has_groups:
            header.append("group")
            rows = [[*row, one.group] for row, one in zip(rows, samples.values(), strict=True)]
        csv_files.write(folder / split / ROBOFLOWS_TABLE, header, rows)


def shards(
    samples: Sequence[Sample],
    classes: Sequence[str],
    prefix: Path,
    number: int | None = None,
    compression: str = "none",
) -> None:
    """PREFIX-00000-of-0000N, shuffled, with the original bytes under TF-Slim's keys."""
    samples = random.Random(0).sample(samples, len(samples))
    ids = {name: index for index, name in enumerate(classes)}

    def record(sample: Sample) -> bytes:
        content, kind, height, width = _encoded(sample)
        return example.serialize(
            {
                "image/encoded": content,
                "image/format": kind.lower().replace("mpo", "jpeg"),
                "image/height": height,
                "image/width": width,
                "image/class/label": np.array([ids[tag] for tag in sample.tags], np.int64),
                "image/class/text": sample.tags,
                **({layout.COUNT_KEY: len(sample.tags)} if isinstance(sample.label, tuple) else {}),
                "image/filename": sample.name.encode(errors="backslashreplace"),
                **({layout.GROUP_KEY: sample.group} if sample.group else {}),
            }
        )

    if number is None:
        mean_size = np.mean([len(record(sample)) for sample in samples[:_SAMPLES_MEASURED]])
        number = math.ceil(mean_size * len(samples) / _SHARD_BYTES)
    records = _with_progress(ordered_map(record, samples, chunk=32), samples)
    shard_files.write(records, len(samples), prefix, number, compression)


def npz(selection: Selection, path: Path) -> None:
    """SPLIT_images as uint8, SPLIT_labels, SPLIT_names, any SPLIT_groups, and class_names."""
    with zipfile.ZipFile(path, "w") as archive:

        def add(name: str, array: np.ndarray) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)

        add(versions.ARRAY, np.array(versions.needed(selection.is_multi_label)))
        if selection.is_multi_label:
            add(MAY_HAVE_NONE, np.array(True))
        add("class_names", np.array(selection.classes))
        for split, samples in samples_by_split(selection).items():
            if not samples:
                continue
            add(f"{split}_labels", selection.labels[selection.rows(split)].astype(np.int64))
            add(f"{split}_names", np.array([sample.name for sample in samples]))
            if any(sample.group for sample in samples):
                add(f"{split}_groups", np.array([sample.group or "" for sample in samples]))
            shape = (len(samples), ARRAY_SIDE, ARRAY_SIDE, 3)
            with archive.open(f"{split}_images.npy", "w", force_zip64=True) as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for pixels in _decoded(samples):
                    member.write(pixels.data.cast("B"))


def bundle(selection: Selection, path: Path) -> None:
    """The classic six lists, with NAME.labels.txt, and NAME.groups.csv by index."""
    if selection.is_multi_label and selection.labels.sum(axis=1).max() < 2:
        raise FlowersError("A bundle can't tell no label from unlabelled. Convert to .npz instead.")
    lists = np.empty(2 * len(SPLITS), object)
    for index, (split, samples) in enumerate(samples_by_split(selection).items()):
        images = _decoded(samples)
        lists[2 * index] = [_PickledLater(images) for _ in samples]
        lists[2 * index + 1] = selection.labels[selection.rows(split)].tolist()
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(lists))
        pickler = pickle.Pickler(file, protocol=4)
        pickler.fast = True  # Keeps no memo of what it wrote.
        pickler.dump(lists)
    labels.write(path.with_suffix(".labels.txt"), selection.classes)
    in_order = (sample for samples in samples_by_split(selection).values() for sample in samples)
    by_index = {str(index): sample.group for index, sample in enumerate(in_order)}
    groups_file.write(path.with_suffix(f".{groups_file.FILE}"), by_index)


class _PickledLater:
    """Pickles as the next image, so that a bundle of gigabytes is written one image at a time."""

    def __init__(self, images: Iterator[np.ndarray]) -> None:
        self._images = images

    def __reduce__(self) -> str | tuple[object, ...]:
        return (next(self._images) / np.float32(255)).__reduce__()


def _with_progress(items: Iterable[Item], samples: Sequence[Sample]) -> Iterator[Item]:
    yield from console.progress("Writing", items, total=len(samples), unit=" images")


def _decoded(samples: Sequence[Sample]) -> Iterator[np.ndarray]:
    def pixels(sample: Sample) -> np.ndarray:
        try:
            return decode.decode(sample.content(), ARRAY_SIDE)
        except UnreadableImage as error:
            raise FailedLate(sample, str(error)) from error

    return _with_progress(ordered_map(pixels, samples, chunk=8), samples)


def _encoded(sample: Sample) -> tuple[bytes, str, int, int]:
    """Bytes, format, height and width."""
    content = as_file(sample.content())
    return content, *decode.describe(content)


def as_file(content: Content) -> bytes:
    """The bytes of an image file. Bare pixels become a PNG, which loses nothing."""
    if isinstance(content, bytes):
        return content
    buffer = io.BytesIO()
    decode.from_pixels(content).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _safe_name(name: str) -> str:
    """One visible path component, which can't lead anywhere else."""
    name = re.sub(r"[/\\\x00-\x1f]|^[A-Za-z]:", "_", name)
    name = name.encode(errors="replace")[-_LONGEST_NAME_BYTES:].decode(errors="ignore")
    return f"_{name}" if files.is_clutter(name) or not name else name


def _file_name(sample: Sample, kind: str) -> Path:
    """The name below its class folder, or its last part where it doesn't lie in one."""
    components = sample.name.split("/")
    start = components.index(sample.label_text) + 1 if sample.label in components[:-1] else -1
    name = Path(*map(_safe_name, components[start:]))
    suffix = "" if decode.has_image_suffix(name.name) else _SUFFIXES.get(kind, f".{kind.lower()}")
    return name.with_name(name.name + suffix)
