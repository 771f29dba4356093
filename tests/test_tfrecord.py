import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import SPLIT, encode, noise, put, source
from hypothesis import given
from hypothesis import strategies as st

from flowers import FlowersError, records
from flowers.data.images.decode import decode
from flowers.data.quick_selection import select_quickly
from flowers.data.sources.tfrecord import framing

PIXELS = [noise(seed) for seed in range(4)]
WIDE = noise(0, (8, 18, 3))
IDS = [1, 0, 1, 0]


def write(make, name="d/x.tfrecord", ids=IDS):
    return records.write(name, [make(pixels, id) for pixels, id in zip(PIXELS, ids, strict=True)])[
        0
    ]


def encoded(pixels, id):
    return {"image": encode(pixels), "label": id}


@pytest.mark.parametrize(
    ("make", "classes"),
    [
        (encoded, ["0", "1"]),
        (
            lambda p, i: {"image": encode(p), "class": i, "label": "za"[i], "size": [12, 12]},
            ["z", "a"],
        ),
        (lambda p, i: {"image": encode(p), "target": i, "id": "x"}, ["0", "1"]),
        (
            lambda p, i: {
                "image_raw": encode(p),
                "height": 12,
                "width": 12,
                "depth": 3,
                "label": i,
            },
            ["0", "1"],
        ),
        (
            lambda p, i: {"image_raw": p.tobytes(), "height": 12, "width": 12, "label": i},
            ["0", "1"],
        ),
        (lambda p, i: {"img_raw": (p / np.float32(255)).tobytes(), "label": i}, ["0", "1"]),
        (
            lambda p, i: {"image": p / 255, "label_int": i, "label": "za"[i], "shape": p.shape},
            ["z", "a"],
        ),
        (lambda p, i: {"values": p / 255 - 0.5, "kind": i}, ["0", "1"]),
        (lambda p, i: {"photo": encode(p), "label": "az"[i]}, ["a", "z"]),
        (lambda p, i: {"image": encode(p), "label": np.eye(2)[i]}, ["0", "1"]),
    ],
)
def test_layouts_need_no_settings(make, classes):
    found = source(write(make))
    assert found.classes == classes
    assert [classes.index(sample.label) for sample in found.samples] == IDS
    assert np.array_equal([decode(sample.content(), 12) for sample in found.samples], PIXELS)
    assert found.notes[0].startswith("Records: image")


def test_settings_resolve_what_cant_be_inferred():
    path = write(lambda p, i: {"img": WIDE.ravel()[:-3] / 10, "a": i, "b": 7})
    for error, fix in (("data.shape", {}), ("data.label_key", {"shape": [11, 13, 3]})):
        with pytest.raises(FlowersError, match=error):
            source(path, **fix)
    found = source(path, label_key="a", shape=[11, 13, 3], value_range=[0, 25.5])
    assert np.array_equal(found.samples[0].content().ravel(), WIDE.ravel()[:-3])


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("z\na\n", IDS),
        ("\ufeffz \r\n\r\na\r\n", IDS),
        ("z\na", [2, 1, 2, 1]),
        ("background\nz\na\nq", [2, 1, 2, 1]),
        ("1:a\n0:z", IDS),
        ("My classes\n\nid;name\n5;z\n9;a\n;", [9, 5, 9, 5]),
        ('"id","name"\n"0","z"\n"1","a"', IDS),
        ("name,id\nz,0\na,1", IDS),
        ("Label\nz\na", IDS),
        ("id,name,checked\n0.0,z,yes\n1.0,a,no", IDS),
        ("0 z\n1 a", IDS),
    ],
)
def test_labels_files_keep_the_order_of_ids(text, ids):
    write(encoded, ids=ids)
    put("d/labels.txt", text)
    found = source("d")
    assert found.classes == ["z", "a"]
    assert [sample.label for sample in found.samples] == list("azaz")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("x\ny\nz", "from 0 or from 1"),
        ("1:x\n2:y\nstray", "not for 'stray'"),
        ("1:x", "no name for the ids 2"),
        ("x\nx", "calls both"),
    ],
)
def test_labels_files_that_dont_fit(text, error):
    write(encoded, ids=[1, 2, 1, 2])
    with pytest.raises(FlowersError, match=error):
        source("d", labels=str(put("names.txt", text)))


def test_a_split_without_labels_counts_as_missing():
    write(encoded, "d/train.tfrec")
    write(lambda p, i: encoded(255 - p, -1), "d/validation.tfrec")
    write(lambda p, i: {"image": encode(p // 2)}, "d/test.tfrec")
    assert select_quickly(source("d"), SPLIT).counts() == {
        "train": 4,
        "validation": 0,
        "test": 0,
        "skipped": 8,
    }


@pytest.mark.parametrize("length", [35_615, 40_056])
def test_a_plain_file_may_start_like_a_compressed_one(length):
    framing.write(Path("x"), [bytes(length)])
    assert [len(record) for record in framing.records(Path("x"))] == [length]


@pytest.mark.parametrize("compression", framing.COMPRESSIONS)
@pytest.mark.parametrize(
    "damage", [lambda b: b[:-30], lambda b: b[:-40] + bytes([b[-40] ^ 1]) + b[-39:]]
)
def test_a_damaged_shard_stops_everything(compression, damage):
    (path,) = records.write("x.tfrecord", [encoded(p, 0) for p in PIXELS], compression=compression)
    put(path, damage(path.read_bytes()))
    with pytest.raises(FlowersError, match=rf"{path.name} is damaged at record \d"):
        source(path)


def test_an_oversized_record_is_refused(monkeypatch):
    path = write(encoded)
    monkeypatch.setattr(framing, "MOST_RECORD_BYTES", 100)
    with pytest.raises(FlowersError, match="over the limit"):
        source(path)


features = st.dictionaries(
    st.text(min_size=1, max_size=5),
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=4)
    | st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=4)
    | st.lists(st.binary(max_size=9), max_size=4),
    max_size=3,
)


@given(
    st.lists(features, min_size=1, max_size=9),
    st.integers(1, 4),
    st.sampled_from(framing.COMPRESSIONS),
)
def test_records_round_trip_in_order_and_tensorflow_reads_them(examples, shards, compression):
    paths = records.write("data.tfrecords", iter(examples), shards, compression, overwrite=True)
    assert paths[0].name == f"data.tfrecords-00000-of-{shards:05}"
    found = [
        {key: list(values) for key, values in one.items()}
        for one in records.read("data.tfrecords-*")
    ]
    assert found == examples
    raw = tf.data.TFRecordDataset(list(map(str, paths)), compression.upper().replace("NONE", ""))
    assert [set(tf.train.Example.FromString(one.numpy()).features.feature) for one in raw] == list(
        map(set, examples)
    )


def test_records_shuffle_anew_each_epoch_and_never_overwrite():
    records.write("d", [{"n": n} for n in range(30)], shards=3)
    endless = (int(one["n"][0]) for one in records.read("d-*", shuffle=True, epochs=None, seed=1))
    first, second = (list(itertools.islice(endless, 30)) for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(30)) != first != second
    assert [one["n"][0] for one in records.read("d-*", shuffle=True, seed=1)] == first
    with pytest.raises(FlowersError, match="already exists"):
        records.write("d", [{"n": 0}])


def test_inspect_shows_sparse_features_and_picks_keys(cli):
    example = {
        "a_index": [1, 5],
        "a_value": [0.5, 2.0],
        "b_index": [3],
        "b_value": [7],
        "c": "\x1b[2J",
    }
    records.write("d", [example] * 3)
    found = json.loads(cli("inspect", "d-*", "--keys", "a,b", "--limit", "1", "--json").out)
    assert found["records"] == 3
    assert found["examples"] == [
        {
            "a": {"type": "sparse float32", "length": 2, "indices": [1, 5], "values": [0.5, 2.0]},
            "b": {"type": "sparse int64", "length": 1, "indices": [3], "values": [7]},
        }
    ]
    assert "\x1b" not in cli("inspect", "d-*").out
    assert "No record has z" in cli("inspect", "d-*", "--keys", "z", fails=True).err
