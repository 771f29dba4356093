import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import SPLIT, encode, noise, put, source, tree
from hypothesis import given, settings
from hypothesis import strategies as st

from flowers import FlowersError, records
from flowers.data.convert.conversion import Target, convert
from flowers.data.images.decode import decode
from flowers.data.quick_selection import select_quickly
from flowers.data.samples import Sample, Source
from flowers.settings import SplitSettings

FORMS = [("out", "directory"), ("out", "tfrecord"), ("out.npz", "npy"), ("out.npy", "npy")]
CLASS_NAMES = ["猫", "A+", "A-", "train", "0:x", "a,1", " spaced ", "=1+1", "10", '"q"']


@pytest.fixture
def data(in_empty_folder):
    return tree("data", *(f"{label}/{index}.png" for label in "ab" for index in range(10)))


def summary(selection):
    return sorted(
        (decode(entry.sample.content(), 299).tobytes(), entry.sample.label, split)
        for entry, split in zip(selection.entries, selection.splits, strict=True)
    )


@settings(max_examples=25)
@given(
    st.dictionaries(st.sampled_from(CLASS_NAMES), st.integers(3, 6), min_size=2, max_size=3),
    st.lists(st.sampled_from(FORMS), min_size=1, max_size=2),
    st.integers(0, 99),
)
def test_round_trips_keep_pixels_labels_and_split(sizes, route, seed):
    labels = [label for label, size in sizes.items() for _ in range(size)]
    samples = [
        Sample("same.png", label, lambda i=i: encode(noise(i))) for i, label in enumerate(labels)
    ]
    found, split = Source("directory", samples, list(sizes)), SplitSettings(0.2, 0.2, seed)
    expected = summary(select_quickly(found, split))
    for name, form in route:
        target = Target(Path(tempfile.mkdtemp(dir="."), name).absolute(), form)
        convert(found, split, target)
        found, split = source(target.path), SPLIT
        assert summary(select_quickly(found, split)) == expected


def test_shards_are_named_shuffled_and_readable_by_plain_tf_data(data, cli):
    cli("convert", data, "set", "--to", "tfrecord", "--shards", "2", "--compression", "gzip")
    paths = sorted(map(str, Path("set").glob("*-train.*")))
    assert paths == [f"set/set-train.tfrecords-0000{index}-of-00002" for index in (0, 1)]
    text, number = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
    keys = {
        "image/encoded": text,
        "image/filename": text,
        "image/class/label": number,
        "image/height": number,
    }
    found = [
        tf.io.parse_single_example(one, keys) for one in tf.data.TFRecordDataset(paths, "GZIP")
    ]
    assert len(found) == 16
    for one in found:
        assert one["image/encoded"] == (data / one["image/filename"].numpy().decode()).read_bytes()
    labels = [int(one["image/class/label"]) for one in found]
    assert labels != sorted(labels)


def test_arrays_open_with_plain_numpy(data, cli):
    cli("convert", data, "a.npz", "--to", "npy")
    with np.load("a.npz", allow_pickle=False) as arrays:
        assert (arrays["train_images"].shape, arrays["train_images"].dtype) == (
            (16, 299, 299, 3),
            np.uint8,
        )
        assert list(arrays["class_names"]) == ["a", "b"]
    cli("convert", data, "a.npy", "--to", "npy")
    bundle = np.load("a.npy", allow_pickle=True)
    assert [len(part) for part in bundle] == [16, 16, 2, 2, 2, 2]
    assert (bundle[0][0].shape, bundle[0][0].dtype) == ((299, 299, 3), np.float32)
    assert 0.5 < bundle[0][0].max() <= 1 and bundle[1] != sorted(bundle[1])
    assert Path("a.labels.txt").read_text() == "0:a\n1:b\n"


def test_force_replaces_a_conversion_and_nothing_else(data, cli):
    cli("convert", data, "out", "--to", "tfrecord", "--shards", "3")
    put("out/notes.txt", "mine")
    assert "--force" in cli("convert", data, "out", "--to", "tfrecord", fails=True).err
    cli("convert", data, "out", "--to", "tfrecord", "--force")
    assert len(source("out").samples) == 20 and Path("out/notes.txt").read_text() == "mine"
    for overlapping in (data, ".", data / "copy"):
        assert (
            "overlaps"
            in cli("convert", data, overlapping, "--to", "directory", "--force", fails=True).err
        )


def test_force_spares_folders_that_only_share_a_name(data, cli):
    put("project/test/mine.py", "mine")
    cli("convert", data, "project", "--to", "tfrecord", "--force", fails=True)
    assert Path("project/test/mine.py").exists()


def test_copies_that_differ_in_metadata_stay_together():
    for index in range(40):
        put(
            f"d/a/{index:02}.jpg",
            encode(noise(index // 2, (32, 32, 3)), "JPEG", comment=str(index)),
        )
    splits = select_quickly(source("d"), SPLIT).splits
    assert splits[::2] == splits[1::2]


def test_names_cant_lead_outside_and_a_failure_leaves_nothing(cli, tmp_path):
    def shard(name, label):
        examples = [
            {"image": encode(noise(i)), "label": label, "filename": "../../x.png"} for i in range(3)
        ]
        return records.write(f"in/{name}.tfrecord", examples)[0]

    cli("convert", shard("files", "a"), "deep/out", "--to", "directory")
    assert len(list(tmp_path.glob("deep/out/*/a/*.png"))) == len(list(tmp_path.rglob("*.png"))) == 3
    assert (
        "can't be the name"
        in cli("convert", shard("class", "../up"), "deep/b", "--to", "directory", fails=True).err
    )
    assert [path.name for path in Path("deep").iterdir()] == ["out"]


def test_damage_that_shows_only_in_decoding_is_skipped(data, cli):
    whole = encode(noise(50))
    put(data / "a/bad.png", whole[:60] + bytes(40) + whole[100:])
    assert "1 skipped" in cli("convert", data, "a.npz", "--to", "npy").out
    assert len(source("a.npz").samples) == 20


def test_a_later_format_is_refused(data, cli):
    cli("convert", data, "out", "--to", "directory")
    put("out/.flowers-format", "3")
    with pytest.raises(FlowersError, match="Upgrade flowers"):
        source("out")


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_groups_survive(data, cli, name, form):
    paths = sorted(data.glob("*/*"))
    lines = [f"{path},{path.parent.name},=patient {index // 2}" for index, path in enumerate(paths)]
    put("list.csv", "\n".join(["path,label,group", *lines[:-1], f"{paths[-1]},b,"]))
    cli("convert", "list.csv", name, "--to", form)

    def groups(path):
        return {decode(one.content(), 299).tobytes(): one.group for one in source(path).samples}

    assert groups(name) == groups("list.csv") and not source(name).warnings
