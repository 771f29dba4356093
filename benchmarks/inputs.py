"""Data sets for timing, made from the photos. Their labels mean little, so no accuracy is read."""

import io
import shutil
from collections.abc import Callable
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
