"""Data sets for timing, made from the photos. Their labels mean little, so no accuracy is read."""

import io
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from flowers import records
from flowers.system import csv_files
from flowers.system.parallel import ordered_map

PHOTO_COUNT = 3670


def filled_up(photos: Path, folder: Path, number: int = PHOTO_COUNT) -> Path:
    """The photos, then mirrored and shifted copies up to `number`."""
    originals = _originals(photos)

    def save(index: int) -> None:
        copy, original = index // len(originals), originals[index % len(originals)]
        target = _made(folder / original.parent.name / f"{original.stem}_{copy}.jpg")
        if copy == 0:
            shutil.copyfile(original, target)
            return
        with Image.open(original) as image:
            shifted = image.crop((copy // 2, 0, image.width, image.height))
            (ImageOps.mirror(shifted) if copy % 2 else shifted).save(target, quality=95)

    list(ordered_map(save, range(number)))
    return folder


def twelve_megapixels(photos: Path, folder: Path, number: int) -> Path:
    """With grain, so that each file is about 3 MB, as from a phone."""
    grain = np.random.default_rng(0).normal(128, 12, (3000, 4000)).clip(0, 255).astype(np.uint8)
    overlay = Image.fromarray(grain).convert("RGB")

    def enlarged(image: Image.Image) -> Image.Image:
        return Image.blend(image.resize(overlay.size, Image.Resampling.BILINEAR), overlay, 0.3)

    return _changed(photos, folder, number, enlarged, ".jpg")


def icons(photos: Path, folder: Path, number: int) -> Path:
    return _changed(photos, folder, number, lambda image: image.resize((32, 32)), ".png")


def many_classes(photos: Path, folder: Path, classes: int, each: int) -> Path:
    for index, path in enumerate(sorted(_originals(photos)[: classes * each])):
        shutil.copyfile(path, _made(folder / f"class_{index // each}" / path.name))
    return folder


def tiny_shards(photos: Path, folder: Path, shards: int) -> Path:
    """Of one small image each."""

    def example(path: Path) -> dict[str, object]:
        encoded = io.BytesIO()
        Image.open(path).convert("RGB").resize((64, 64)).save(encoded, "JPEG")
        return {"image/encoded": encoded.getvalue(), "image/class/text": path.parent.name}

    records.write(folder / "tiny.tfrecords", map(example, _originals(photos)[:shards]), shards)
    return folder


def table_of(folder: Path) -> Path:
    rows = [(path, path.parent.name) for path in sorted(folder.glob("*/*"))]
    csv_files.write(folder.with_suffix(".csv"), ("path", "label"), rows)
    return folder.with_suffix(".csv")


def parquet_of(folder: Path) -> Path:
    import datasets

    paths, classes = sorted(folder.glob("*/*")), sorted(path.name for path in folder.iterdir())
    columns = {
        "image": [{"bytes": path.read_bytes(), "path": path.name} for path in paths],
        "label": [classes.index(path.parent.name) for path in paths],
    }
    kinds = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=classes))
    datasets.Dataset.from_dict(columns, kinds).to_parquet(folder.with_suffix(".parquet"))
    return folder.with_suffix(".parquet")


def webdataset_of(folder: Path) -> Path:
    import webdataset

    classes = sorted(path.name for path in folder.iterdir())
    with webdataset.TarWriter(str(folder.with_suffix(".tar"))) as writer:
        for index, path in enumerate(sorted(folder.glob("*/*"))):
            label = classes.index(path.parent.name)
            writer.write({"__key__": str(index), "jpg": path.read_bytes(), "cls": label})
    return folder.with_suffix(".tar")


def workbook_of(folder: Path) -> Path:
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(("path", "label"))
    for path in sorted(folder.glob("*/*")):
        book.active.append((str(path), path.parent.name))
    book.save(folder.with_suffix(".xlsx"))
    return folder.with_suffix(".xlsx")


@contextmanager
def served(folder: Path) -> Iterator[str]:
    """The address of a zip of the folder, on loopback."""
    shutil.make_archive(str(folder), "zip", folder)
    handler = partial(SimpleHTTPRequestHandler, directory=str(folder.parent))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{folder.name}.zip"
        server.shutdown()


def _changed(
    photos: Path, folder: Path, number: int, change: Callable[..., Image.Image], suffix: str
) -> Path:
    def save(path: Path) -> None:
        target = _made(folder / path.parent.name / f"{path.stem}{suffix}")
        change(Image.open(path).convert("RGB")).save(target, quality=92)

    list(ordered_map(save, _originals(photos)[:number]))
    return folder


def _originals(photos: Path) -> list[Path]:
    """By name, which mixes the classes."""
    found = (path for path in photos.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))
    return sorted(found, key=lambda path: path.name)


def _made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
