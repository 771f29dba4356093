"""The same small data set in every form must read back the same."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    SPLIT,
    encode,
    noise,
    put,
    save_bundle,
    save_parquet,
    save_webdataset,
    save_workbook,
    source,
)

import flowers
from flowers.data.images.decode import decode
from flowers.data.quick_selection import select_quickly
from flowers.data.samples import SPLITS

NAMES = ["猫", "A+", "red_rose"]
IMAGES = np.stack([noise(seed) for seed in range(18)])
IDS = np.arange(18) % 3
PARTS = dict(zip(SPLITS, (range(12), range(12, 15), range(15, 18)), strict=True))


def labels_file(path):
    put(path, "\n".join(NAMES))


def directory():
    for split, part in PARTS.items():
        for index in part:
            put(f"data/{split}/{NAMES[IDS[index]]}/{index}.png", encode(IMAGES[index]))
    return "data"


def archive(kind, wrapped):
    directory()
    put("__MACOSX/data/._x.png", b"junk")
    return shutil.make_archive("packed", kind, *((".", "data") if wrapped else ("data",)))


def shards(compression):
    labels_file("data/labels.txt")
    for split, part in PARTS.items():
        with tf.io.TFRecordWriter(f"data/x-{split}-00000-of-00001", compression) as writer:
            for index in part:
                example = tf.train.Example()
                example.features.feature["image/encoded"].bytes_list.value.append(
                    encode(IMAGES[index])
                )
                example.features.feature["image/class/label"].int64_list.value.append(IDS[index])
                writer.write(example.SerializeToString())
    return "data"


def bundle():
    labels_file("data.labels.txt")
    parts = [(list(np.float32(IMAGES[part]) / 255), list(IDS[part])) for part in PARTS.values()]
    return save_bundle("data.npy", [half for part in parts for half in part])


def npz(save):
    arrays = {f"x_{split}": IMAGES[part] for split, part in PARTS.items()}
    save(
        "data.npz",
        **arrays,
        **{f"y_{split}": np.array(NAMES)[IDS[part]] for split, part in PARTS.items()},
    )
    return "data.npz"


def npy_pairs():
    labels_file("data/classes.txt")
    for split, part in PARTS.items():
        np.save(f"data/{split}_images.npy", IMAGES[part].transpose(0, 3, 1, 2) / 127.5 - 1)
        np.save(f"data/{split}_labels.npy", np.eye(3)[IDS[part]])
    return "data"


def table():
    directory()
    lines = [f"{path};{path.parent.name};{path.parts[1]}" for path in Path("data").rglob("*.png")]
    return put("data.csv", "\n".join(["Path;Label;Split", *lines]))


def workbook():
    directory()
    found = [(str(path), path.parent.name, path.parts[1]) for path in Path("data").rglob("*.png")]
    return save_workbook("data.xlsx", [("File name", "Class", "Split"), *found])


def lists():
    labels_file("data/labels.txt")
    for split, part in PARTS.items():
        put(f"data/{split}.txt", "".join(f"images/no {i}.png {IDS[i]}\n" for i in part))
    for index, image in enumerate(IMAGES):
        put(f"data/images/no {index}.png", encode(image))
    return "data"


def roboflow():
    for split, part in PARTS.items():
        lines = [f"{i}.png, {', '.join(map(str, np.eye(3, dtype=int)[IDS[i]]))}" for i in part]
        put(f"data/{split}/_classes.csv", "\n".join([f"filename, {', '.join(NAMES)}", *lines]))
        for index in part:
            put(f"data/{split}/{index}.png", encode(IMAGES[index]))
    return "data"


def parquet():
    for split, part in PARTS.items():
        images = [encode(image) for image in IMAGES[part]]
        save_parquet(f"data/data/{split}-00000-of-00001.parquet", images, NAMES, label=IDS[part])
    return "data"


def webdataset(suffix):
    labels_file("data/labels.txt")
    for split, part in PARTS.items():
        samples = [{"png": encode(IMAGES[index]), "cls": int(IDS[index])} for index in part]
        save_webdataset(f"data/{split}-000{suffix}", samples)
    return "data"


def several_paths():
    directory()
    return [f"data/{split}" for split in PARTS]


FORMS = {
    "directory": directory,
    "zip": lambda: archive("zip", wrapped=False),
    "tgz": lambda: archive("gztar", wrapped=True),
    "tfrecord": lambda: shards(""),
    "gzip": lambda: shards("GZIP"),
    "zlib": lambda: shards("ZLIB"),
    "bundle": bundle,
    "npz": lambda: npz(np.savez),
    "compressed npz": lambda: npz(np.savez_compressed),
    "npy pairs": npy_pairs,
    "csv": table,
    "xlsx": workbook,
    "lists": lists,
    "roboflow": roboflow,
    "parquet": parquet,
    "webdataset": lambda: webdataset(".tar"),
    "compressed webdataset": lambda: webdataset(".tar.gz"),
    "several paths": several_paths,
}
EXPECTED = Counter(
    (IMAGES[index].tobytes(), NAMES[IDS[index]], split)
    for split, part in PARTS.items()
    for index in part
)


@pytest.fixture(params=FORMS)
def path(request):
    return FORMS[request.param]()


def as_typed(path):
    return f"[{','.join(path)}]" if isinstance(path, list) else path


def content_of(samples):
    return Counter((decode(one.content(), 12).tobytes(), one.label, one.split) for one in samples)


def test_pixels_labels_and_splits(path):
    found = source(path)
    assert content_of(found.samples) == EXPECTED
    assert sorted(found.classes) == sorted(NAMES)
    assert len({sample.name for sample in found.samples}) == 18
    assert [one.name for one in source(path, kind=found.kind).samples] == [
        one.name for one in found.samples
    ]
    assert select_quickly(found, SPLIT).counts() == {
        "train": 12,
        "validation": 3,
        "test": 3,
        "skipped": 0,
    }


@pytest.mark.parametrize("form", ["directory", "tfrecord"])
def test_converts_without_loss(path, form, cli):
    cli("convert", as_typed(path), "out", "--to", form)
    assert content_of(source("out").samples) == EXPECTED


def test_streams(path):
    dataset = flowers.dataset(path, "test", image_size=12, batch_size=None)
    found = Counter(
        (np.uint8(image).tobytes(), dataset.class_names[label], "test") for image, label in dataset
    )
    assert found == Counter(key for key in EXPECTED if key[2] == "test")


def test_inspects(path, cli):
    assert "18 images in 3 classes" in cli("inspect", as_typed(path)).out
