"""Whatever is done to a file's bytes, reading it gives images or a `FlowersError`."""

import random
import shutil
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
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
    tree,
)

from flowers import FlowersError, records
from flowers.data.inspection import summarise
from flowers.errors import explained_os_errors

MUTATIONS = 150
IMAGES, LABELS = np.array([noise(seed, (4, 5, 3)) for seed in range(4)]), [0, 1, 0, 1]


def saved(save, name):
    save(name, images=IMAGES, labels=LABELS)
    return name


def plain_array():
    np.save("a.npy", IMAGES)
    return "a.npy"


def archive(kind):
    return shutil.make_archive("a", kind, tree("data", "a/1.png", "b/1.png"))


def table():
    tree(".", "1.png", "2.png")
    return put("a.csv", "path,label,split,group\n1.png,a,train,x\n2,b,test,y\n")


def shard(compression):
    examples = [{"image": encode(image), "label": 1} for image in IMAGES]
    return records.write("a.tfrecord", examples, compression=compression)[0]


def example():
    pixels = ", ".join(["0.5"] * 64)
    image = f'feature {{ key: "image" value {{ float_list {{ value: [{pixels}] }} }} }}'
    label = 'feature { key: "label" value { int64_list { value: 1 } } }'
    return put("a.pbtxt", f"features {{ {image} {label} }}")


def webdataset(name):
    return save_webdataset(name, [{"png": encode(one), "json": {"label": 1}} for one in IMAGES])


WRITERS = {
    "npy": plain_array,
    "npz": lambda: saved(np.savez, "a.npz"),
    "compressed npz": lambda: saved(np.savez_compressed, "a.npz"),
    "bundle": lambda: save_bundle("a.npy", [list(IMAGES), LABELS] * 3),
    "zip": lambda: archive("zip"),
    "tgz": lambda: archive("gztar"),
    "table": table,
    "shard": lambda: shard(None),
    "gzip shard": lambda: shard("gzip"),
    "example": example,
    "list": lambda: put("a.txt", table().read_text().partition("\n")[2].replace(",", " ")),
    "xlsx": lambda: table() and save_workbook("a.xlsx", [("path", "label"), ("1.png", "a")]),
    "parquet": lambda: save_parquet("a.parquet", map(encode, IMAGES), ["a", "b"], label=LABELS),
    "webdataset": lambda: webdataset("a.tar"),
    "compressed webdataset": lambda: webdataset("a.tar.gz"),
}


def mutated(content, rng):
    # Headers and a zip's index are at the two ends.
    place = rng.choice([rng.randrange(len(content)), rng.randrange(48), -rng.randrange(1, 48)])
    place %= len(content)
    inserted = rng.choice([b"", b"\0", b"\xff", b"'", b"(", bytes([rng.randrange(256)])])
    removed = rng.choice([len(inserted), len(inserted), len(inserted), 1, len(content)])
    return content[:place] + inserted + content[place + removed :]


@pytest.mark.parametrize("form", WRITERS)
def test_only_a_clear_error_comes_out(form, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWERS_CACHE", str(tmp_path / ".cache"))
    path, rng = Path(WRITERS[form]()), random.Random(form)
    sound = path.read_bytes()
    assert summarise(source(path), SPLIT)["images"]
    for _ in range(MUTATIONS):
        path.unlink()  # An earlier version may still be mapped.
        path.write_bytes(mutated(sound, rng))
        with (
            suppress(FlowersError),
            explained_os_errors(),
            warnings.catch_warnings(action="ignore"),
        ):
            summarise(source(path), SPLIT)


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        (["a/1.png", "a/2.png", "a/3.png"], "only one class"),
        (["1.png"], "have no labels"),
        (["train/a/1.png", "train/b/1.png", "test/a/2.png", "test/c/1.png"], "no training images"),
    ],
)
def test_inspect_tells_what_training_would(cli, names, problem):
    assert problem in cli("inspect", tree("data", *names)).out
