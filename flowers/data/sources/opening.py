"""Opens whatever `data.path` names."""

from pathlib import Path

from flowers.data import deep_files
from flowers.data.images import decode
from flowers.data.images.pixels import TrainedPixels
from flowers.data.samples import Source
from flowers.data.sources import archive, directory, files, table, versions
from flowers.data.sources.arrays import reader as arrays
from flowers.data.sources.tfrecord import reader as tfrecord
from flowers.data.sources.tfrecord import shards
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console
from flowers.system.storage import user_path


def open_source(
    path: str,
    settings: DataSettings,
    trained: TrainedPixels | None = None,
    needs_labels: bool = True,
) -> Source:
    """List the samples at a path. If they are for a run, `trained` is how its pixels were read."""
    root, names = locate(path)
    source = read(
        kind_of(root, names, path, settings), root, names, settings, trained, needs_labels
    )
    if not source.samples:
        hint = "" if settings.kind == "auto" else f" If it isn't {source.kind} data, try data=auto."
        raise FlowersError(f"Found no images in {path}. Check the path.{hint}")
    return source


def read(
    kind: str,
    root: Path,
    names: list[str],
    settings: DataSettings,
    trained: TrainedPixels | None = None,
    needs_labels: bool = True,
) -> Source:
    versions.require_known_folder(root)
    if kind == "csv":
        source = table.read(_only_table(root, names), settings)
    else:
        readers = {"directory": directory.read, "tfrecord": tfrecord.read, "npy": arrays.read}
        source = readers[kind](root, names, settings)
    if source.label_error and needs_labels:
        raise source.label_error
    deep_files.settle_range(source, settings.value_range, trained)
    source.files += [f"{root}/{name}" for name in names]
    if settings.labels:
        source.files.append(str(user_path(settings.labels)))
    return source


def locate(path: str) -> tuple[Path, list[str]]:
    """Like `files.locate`, but it looks inside an archive."""
    root, names = files.locate(path)
    if len(names) == 1 and archive.is_archive(root / names[0]):
        root = archive.unpacked(root / names[0])
        return root, list(files.walk(root))
    return root, names


def kind_of(root: Path, names: list[str], path: str, settings: DataSettings) -> str:
    """The kind of data that the settings name, or else that the files show."""
    if settings.kind != "auto":
        return settings.kind
    images = [name for name in names if decode.has_image_suffix(name)]
    others = [name for name in names if not decode.has_image_suffix(name)]
    if len({name.partition("/")[0] for name in images if "/" in name}) > 1:
        return "directory"
    if any(shards.is_shard(root / name) for name in others[:1000]):
        return "tfrecord"
    if any(name.lower().endswith(arrays.SUFFIXES) for name in others):
        return "npy"
    if len(names) == 1 and shards.is_single_example(root / names[0]):
        return "tfrecord"
    if len(names) == 1 and _tables(names):
        return "csv"
    if images or any(directory.holds_image(root, name) for name in others):
        return "directory"
    found = f"it holds only {console.first_few(names, 5)}" if names else "it holds nothing"
    if names == [Path(path).name]:
        found = "it isn't an image or a data set"
    raise FlowersError(
        f"Found no images in {path}: {found}. flowers reads a folder per class, "
        "TFRecord shards, .npy and .npz arrays, and a .csv of paths and labels."
    )


def _tables(names: list[str]) -> list[str]:
    return [name for name in names if "/" not in name and name.lower().endswith(table.SUFFIXES)]


def _only_table(root: Path, names: list[str]) -> Path:
    found = names if len(names) == 1 else _tables(names)
    if len(found) != 1:
        seen = console.first_few(found) or "none"
        raise FlowersError(f"data.path must name one .csv file. Found in {root}: {seen}.")
    return root / found[0]
