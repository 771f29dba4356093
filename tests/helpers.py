"""Small data sets and shortcuts for the tests."""

import csv
import io
import json
import os
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import flowers
from flowers import pipeline
from flowers.config import composing
from flowers.config.overrides import quote_typed
from flowers.data.images import drawing
from flowers.data.sources.opening import open_source
from flowers.settings import DataSettings, SplitSettings

ROOT = Path(__file__).parent.parent
FLOWERS = (sys.executable, "-m", "flowers")
SMALL = "model=mobilenet_v3"
"""For the tests that don't care which backbone runs."""
CLASSES = ["daisy", "roses", "tulips"]
SPLIT = SplitSettings(validation=0.1, test=0.1, seed=0)
EDITS = {
    "resized": lambda image: image.resize((image.width * 2 // 3, image.height * 2 // 3)),
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90, expand=True),
    "tilted": lambda image: image.rotate(12, Image.Resampling.BILINEAR),
    "cropped": lambda image: image.crop((5, 20, 0.88 * image.width, 0.95 * image.height)),
    "recoloured": lambda image: ImageEnhance.Brightness(image.convert("L")).enhance(0.8),
}


def draw_folder(folder, each=12, classes=CLASSES, seed=""):
    for kind, name in zip(CLASSES, classes, strict=False):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            picture = drawing.scene(kind, random.Random(f"test{seed}{kind}{number}"))
            picture.save(folder / name / f"{number}.jpg", quality=90)
    return folder


def with_splits(photos, folder):
    """The photos with a split of their own: 27, 3 and 6."""
    for path in photos.glob("*/*.jpg"):
        split = {"0": "test", "1": "test", "2": "val"}.get(path.stem, "train")
        put(Path(folder, split, path.parent.name, path.name), path.read_bytes())
    return Path(folder)


def noise(seed, shape=(12, 12, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def encode(pixels, kind="PNG", **options):
    buffer = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def put(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def tree(root, *names):
    """A different small image at each of these relative paths."""
    for seed, name in enumerate(names):
        put(Path(root, name), encode(noise(seed)))
    return Path(root)


def save_bundle(path, parts):
    bundle = np.empty(len(parts), object)
    for index, part in enumerate(parts):
        bundle[index] = part
    np.save(path, bundle)
    return path


def save_parquet(path, images, class_names=None, rows_in_a_group=5, **columns):
    """As Hugging Face's library writes it. `images` are files' bytes, and `label` has ids."""
    import datasets

    table = datasets.Dataset.from_dict(
        {"image": [{"bytes": image, "path": None} for image in images], **columns}
    ).cast_column("image", datasets.Image())
    if class_names:
        kind = datasets.ClassLabel(names=class_names)
        is_list = isinstance(columns["label"][0], list)
        table = table.cast_column("label", datasets.List(kind) if is_list else kind)
    table.to_parquet(put(path, b""), batch_size=rows_in_a_group)
    return Path(path)


def save_webdataset(path, samples):
    import webdataset

    with webdataset.TarWriter(str(put(path, b"")), mtime=0) as writer:
        for index, sample in enumerate(samples):
            writer.write({"__key__": f"{Path(path).stem}{index}".replace(".", "_"), **sample})
    return Path(path)


def save_workbook(path, rows):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Notes on the photos"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(path)
    return Path(path)


def source(path, **settings):
    return open_source(path, DataSettings(**settings))


def labelled(path, **settings):
    return {sample.name: sample.label for sample in source(path, **settings).samples}


def rows(path_or_text):
    is_path = isinstance(path_or_text, Path)
    text = path_or_text.read_text(encoding="utf-8") if is_path else path_or_text
    return list(csv.DictReader(io.StringIO(text)))


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def settings(*overrides):
    return composing.settings_of(composing.compose([quote_typed(str(one)) for one in overrides]))


def on_small_model(arguments):
    """These arguments of a training, with the small model unless something else chooses one."""
    has_model = any(
        str(text).startswith(("model=", "resume=", "--config-", "-cd")) for text in arguments
    )
    return arguments if has_model else (*arguments, SMALL)


def prepare(*overrides):
    return pipeline.prepare(settings(*on_small_model(overrides)))


def train(data, *overrides, **keywords):
    return flowers.train(data, *on_small_model(overrides), **keywords)


def process(*command, check=True, **environment):
    done = subprocess.run(
        [str(part) for part in command],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def unshare(*flags):
    """A prefix that runs a command in new namespaces."""
    prefix = ["unshare", "--map-root-user", *flags]
    if not shutil.which("unshare") or process(*prefix, "true", check=False).returncode:
        pytest.skip("needs Linux namespaces")
    return prefix


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def cosines(one, other):
    one, other = np.float32(one), np.float32(other)
    return (one * other).sum(-1) / np.linalg.norm(one, axis=-1) / np.linalg.norm(other, axis=-1)
