"""The data sets that `dataset=` names, written into the cache in the form that `data=` names."""

import shutil
from functools import partial
from pathlib import Path

from flowers.data.convert import writers
from flowers.data.images import drawing
from flowers.data.quick_selection import select_quickly
from flowers.data.sources import archive
from flowers.data.sources.opening import open_source
from flowers.errors import FlowersError
from flowers.settings import USUAL_SPLIT, DataSettings
from flowers.system import cache_folder, console, csv_files
from flowers.system.download import Download

_PHOTOS_URL = (
    "https://storage.googleapis.com/download.tensorflow.org/example_images/flower_photos.tgz"
)
PHOTOS = Download(
    "the flower photos (CC BY 2.0; LICENSE.txt in the archive credits the photographers)",
    _PHOTOS_URL,
    sha256="4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c",
    size=228_813_984,
    remedy="fetch that file elsewhere and pass data.path=flower_photos.tgz",
)


def prepare(dataset: str, kind: str) -> Path:
    """The path of the data set in that form."""
    if kind in ("parquet", "webdataset"):
        raise FlowersError(f"data={kind} reads files of your own. Name them with data.path.")
    if dataset == "sample":
        console.say(
            "Using the sample: 250 flowers that the program draws itself. For your own photos, "
            "add data.path=FOLDER, with a folder per class; for real ones, dataset=flower_photos."
        )
    key, build = _key(dataset), drawing.draw_sample if dataset == "sample" else _download_photos

    def images() -> Path:
        return archive.unwrapped(cache_folder.cached_folder("datasets", dataset, key, build))

    if kind in ("auto", "directory"):
        return images()
    write = partial(_write_as, kind, dataset)
    return cache_folder.cached_folder(
        "datasets", f"{dataset}-{kind}", key, lambda to: write(images(), to)
    )


def at_hand(dataset: str, kind: str) -> list[str]:
    """The path of the data set in that form, if it is in the cache already."""
    name = dataset if kind in ("auto", "directory") else f"{dataset}-{kind}"
    folder = cache_folder.cache_entry("datasets", name, _key(dataset))
    if not folder.is_dir():
        return []
    return [str(archive.unwrapped(folder) if name == dataset else folder)]


def _key(dataset: str) -> str:
    return str(drawing.VERSION) if dataset == "sample" else PHOTOS.sha256


def _download_photos(folder: Path) -> None:
    packed = folder / ".download.tgz"
    PHOTOS.save(packed)
    archive.unpack(packed, folder)
    packed.unlink()


def _write_as(kind: str, dataset: str, images: Path, folder: Path) -> None:
    console.say(f"Writing {dataset} as {kind} into the cache, once.")
    source = open_source(str(images), DataSettings("directory"))
    if kind == "npy":
        writers.bundle(select_quickly(source, USUAL_SPLIT), folder / f"{dataset}.npy")
    elif kind == "tfrecord":
        # The shards name no split, so `split.*` divides them just as it does the directory.
        writers.shards(source.samples, source.classes, folder / f"{dataset}.tfrecords")
    else:
        shutil.copytree(images, folder, dirs_exist_ok=True)
        rows = [(sample.name, sample.label) for sample in source.samples]
        csv_files.write(folder / f"{dataset}.csv", ("path", "label"), rows)
