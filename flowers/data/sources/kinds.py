"""Finds the files that a path names, and tells what kind of data they are."""

from pathlib import Path

from flowers.data import labels
from flowers.data.images import decode
from flowers.data.sources import archive, directory, files
from flowers.data.sources.arrays import reader as arrays
from flowers.data.sources.tables import listing, parquet, webdataset
from flowers.data.sources.tfrecord import shards
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console, remote, urls

_FILES_PROBED = 1000


def locate(path: str, settings: DataSettings) -> tuple[Path, list[str]]:
    """Like `files.locate`, but it fetches what is on a server, and looks inside an archive."""
    if urls.is_url(path):
        root, names = remote.local_copy(path, labels.file_names)
        _require_no_lone_table(path, names)
    else:
        root, names = files.locate(path)
    if len(names) == 1 and archive.is_archive(root / names[0]):
        is_shard = settings.kind == "auto" and webdataset.is_shard(root / names[0])
        if not (is_shard or settings.kind == "webdataset"):
            root = archive.unpacked(root / names[0])
            return root, list(files.walk(root))
    return root, names


def _require_no_lone_table(url: str, names: list[str]) -> None:
    if len(names) == 1 and listing.is_table(names[0]):
        raise FlowersError(
            f"{urls.without_secrets(url)} is a table, whose images wouldn't come with it. Give "
            "data.path the bucket's folder that holds both, or an archive of them, with data=csv."
        )


def kind_of(
    root: Path, names: list[str], path: str, settings: DataSettings, needs_labels: bool = True
) -> str:
    """The kind of data that the settings name, or else that the files show."""
    if settings.kind != "auto":
        return settings.kind
    images = [name for name in names if decode.has_image_suffix(name)]
    others = [name for name in names if not decode.has_image_suffix(name)]
    if images and needs_labels and _has_its_labels_in_tables(root, images, others, settings):
        return "csv"
    if len({name.partition("/")[0] for name in images if "/" in name}) > 1:
        return "directory"
    if packed := _packed_kind(root, others):
        return packed
    if len(names) == 1 and shards.is_single_example(root / names[0]):
        return "tfrecord"
    if names and all(map(listing.is_table, names)) and not Path(path).is_dir():
        return "csv"
    if images or any(directory.holds_image(root, name) for name in others):
        return "directory"
    raise _no_images(root, names, urls.without_secrets(path))


def _has_its_labels_in_tables(
    root: Path, images: list[str], others: list[str], settings: DataSettings
) -> bool:
    if settings.label_pattern or not any(map(listing.is_table, others)):
        return False
    if not settings.label_keys and directory.has_class_folders(images):
        return False
    return bool(listing.find(root, others, settings))


def _packed_kind(root: Path, names: list[str]) -> str | None:
    if any(shards.is_shard(root / name) for name in names[:_FILES_PROBED]):
        return "tfrecord"
    if any(name.lower().endswith(arrays.SUFFIXES) for name in names):
        return "npy"
    if any(map(parquet.is_parquet, names)):
        return "parquet"
    tars = list(filter(webdataset.is_tar, names))
    if tars and webdataset.is_shard(root / tars[0], is_one_of_several=len(tars) > 1):
        return "webdataset"
    return None


def _no_images(root: Path, names: list[str], path: str) -> FlowersError:
    found = f"it holds only {console.first_few(names, 5)}" if names else "it holds nothing"
    if names == [Path(path).name]:
        found = "it isn't an image or a data set"
    packed = [str(root / name) for name in names if archive.is_archive(root / name)]
    remedy = (
        "flowers reads a folder per class, a table of paths and labels, TFRecord, WebDataset and "
        "Parquet shards, and .npy and .npz arrays."
    )
    if packed:
        remedy = f"Name its archives, as in data.path=[{','.join(packed[:4])}]"
    return FlowersError(f"Found no images in {path}: {found}. {remedy}")
