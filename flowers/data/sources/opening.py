"""Opens whatever `data.path` names, or a program passes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flowers.data import deep_files, label_patterns, labelling, labels, limiting
from flowers.data.images.pixels import TrainedPixels
from flowers.data.samples import Source
from flowers.data.sources import directory, joining, kinds, versions
from flowers.data.sources.arrays import reader as arrays
from flowers.data.sources.tables import frames, listing, parquet, webdataset
from flowers.data.sources.tfrecord import reader as tfrecord
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import urls
from flowers.system.storage import user_path

_READERS = {
    "csv": listing.read,
    "parquet": parquet.read,
    "webdataset": webdataset.read,
    "tfrecord": tfrecord.read,
    "npy": arrays.read,
}
_SHARDED = ("tfrecord", "webdataset", "parquet", "npy")


@dataclass(frozen=True)
class Use:
    """What the data is opened for. The default is training."""

    pixels: TrainedPixels | None = None
    """For a trained run, how its pixels were read."""
    classes: Sequence[str] = ()
    needs_labels: bool = True


TRAINING = Use()


def as_paths(data: object) -> list[str] | None:
    """The paths, if that is all that this is: one, or a list of them."""
    items = data if isinstance(data, list | tuple) else [data]
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if paths and len(paths) == len(items) else None


def open_source(data: object, settings: DataSettings, use: Use = TRAINING) -> Source:
    """List the samples of a path, several paths, a DataFrame, or arrays in memory."""
    if paths := as_paths(data):
        source = _from_paths(joining.expanded(paths), settings, use)
    else:
        in_memory = frames.read if frames.is_frame(data) else arrays.from_memory
        source = _finished(in_memory(data, settings), settings, use)
        if not source.samples:
            raise FlowersError("The data has no images.")
    if settings.limit:
        limiting.keep_at_most(source, settings.limit)
    return source


def _from_paths(paths: list[str], settings: DataSettings, use: Use) -> Source:
    places = [kinds.locate(path, settings) for path in paths]
    found = [
        kinds.kind_of(root, names, path, settings, use.needs_labels)
        for path, (root, names) in zip(paths, places, strict=True)
    ]
    # Shards of one set are read together, since each alone may lack some of the ids.
    are_shards = all(len(names) == 1 for _, names in places) and found[0] in _SHARDED
    if len(paths) > 1 and are_shards and len(set(found)) == 1:
        places, found, paths = [joining.with_one_root(places)], found[:1], [", ".join(paths)]
    sources = [
        _read(kind, root, names, path, settings, use)
        for kind, (root, names), path in zip(found, places, paths, strict=True)
    ]
    return sources[0] if len(sources) == 1 else joining.joined(sources, paths)


def _read(
    kind: str, root: Path, names: list[str], path: str, settings: DataSettings, use: Use
) -> Source:
    versions.require_known_folder(root)
    if kind == "directory":
        source = directory.read(root, names, settings, use.classes)
    else:
        source = _READERS[kind](root, names, settings)
    if not source.samples:
        hint = "" if settings.kind == "auto" else f" If it isn't {kind} data, try data=auto."
        raise FlowersError(
            f"Found no images in {urls.without_secrets(path)}. Check the path.{hint}"
        )
    source.files += [f"{root}/{name}" for name in names]
    if settings.labels:
        source.files.append(str(user_path(settings.labels)))
    return _finished(source, settings, use)


def _finished(source: Source, settings: DataSettings, use: Use) -> Source:
    if settings.label_pattern:
        found = labelling.with_ids(label_patterns.labels_of(source.samples, settings.label_pattern))
        file = labels.find_file(settings.labels, Path()) if settings.labels else None
        labelling.attach(
            source, found, partial(labels.name_ids, file=file), settings.label_separator or ""
        )
    if source.label_error and use.needs_labels:
        raise source.label_error
    deep_files.settle_range(source, settings.value_range, use.pixels)
    return source
