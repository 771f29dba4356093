"""Data sets as they are published."""

import shutil
import sys
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    encode,
    labelled,
    noise,
    put,
    rows,
    save_parquet,
    save_webdataset,
    settings,
    source,
    tree,
)

from flowers import FlowersError, records
from flowers.data.samples import hash_samples
from flowers.data.selection import require_classes
from flowers.data.sources.tables import parquet


@pytest.mark.parametrize(
    "form", ["{}_{}.png", "{}.{}.png", "images/{}-{}.png", "train/{} ({}).png", "{}{}.png"]
)
def test_the_message_gives_the_pattern_for_labels_in_names(form):
    names = {form.format(kind, n): kind for kind in ("oil_spot", "scab") for n in range(8, 12)}
    found = source(tree("d", *names))
    with pytest.raises(FlowersError, match=r"data\.label_pattern='") as raised:
        require_classes(found, found.classes)
    pattern = str(raised.value).split("'")[-2]
    typed = settings(f"data.label_pattern={pattern}").data.label_pattern
    assert labelled("d", label_pattern=typed) == names


def test_a_wrapping_folder_and_a_second_copy_are_no_classes():
    tree("d/download/v2", "a/1.png", "a/2.png", "b/1.png")
    shutil.copytree("d/download/v2", "copy")
    shutil.move("copy", "d/download/v2/again")
    assert labelled("d") == {f"download/v2/{name}.png": name[0] for name in ("a/1", "a/2", "b/1")}
    tree("e", "a/1.png", "b/1.png", "other/a/1.png", "other/b/1.png")
    assert source("e").classes == ["a", "b", "other"]


def test_a_known_class_with_folders_inside_is_no_wrapper(run, photos, cli):
    for day in (1, 2):
        put(f"new/roses/day{day}/x.jpg", (photos / f"roses/{day}.jpg").read_bytes())
    assert "roses" in cli("evaluate", run.folder, "new").out


def test_split_names_and_the_order_of_numbers():
    tree("d", *(f"{part}_images/{n}/x.png" for part in ("train", "val") for n in (10, 2, 1)))
    assert source("d").classes == ["1", "2", "10"]
    assert {sample.split for sample in source("d").samples} == {"train", "validation"}


def test_several_paths():
    tree(".", "old/a/1.png", "old/b/1.png", "new/Bee/1.png", "new/a/1.png", "loose.png")
    put("more.csv", "path,label\nloose.png,c")
    chosen = settings("data.path=[old, new,more.csv]").data.paths
    assert Counter(labelled(chosen).values()) == {"a": 2, "b": 1, "Bee": 1, "c": 1}
    assert labelled(["old/a", "old/b"]) == {"a/1.png": "a", "b/1.png": "b"}
    with pytest.raises(FlowersError, match="only ids"):
        source(["old", put("ids.csv", "path,label\nloose.png,3")])


def test_a_limit_keeps_the_same_images_and_every_split():
    tree("d", *(f"train/{kind}/{n}.png" for kind in "ab" for n in range(9)), "test/a/0.png")
    found = source("d", limit=4).samples
    assert Counter((one.label, one.split) for one in found) == {
        ("a", "train"): 3,
        ("a", "test"): 1,
        ("b", "train"): 4,
    }
    assert set(labelled("d", limit=3)) < {one.name for one in found}


@pytest.mark.parametrize(("second_label", "group"), [(0, "x0"), (1, None)])
def test_an_id_names_and_groups_records_unless_it_only_counts(second_label, group):
    for seed, label in enumerate((0, second_label)):
        records.write(
            f"d/{seed}.tfrec", [{"image": encode(noise(seed)), "class": label, "id": "x0"}]
        )
    found = source("d").samples
    assert [one.group for one in found] == [group] * 2
    assert (found[0].name == "x0") == bool(group)


def test_predicting_needs_no_sound_labels(run, cli):
    image = encode(noise(0))
    records.write("two.tfrec", [{"image": image, "a": 1, "b": 2}])
    records.write("boxes.tfrec", [{"image/encoded": image, "image/object/bbox/xmin": [0.5]}])
    records.write("soft.tfrec", [{"image": image, "label": [0.3, 0.7]}])
    np.savez("short.npz", images=[noise(0)], labels=[1, 2], y=[0.5])
    put("a.png", image)
    put("t.csv", "path,label,split\na.png,x,holdout")
    inputs = [*Path().glob("*.tfrec*"), "short.npz", "t.csv"]
    assert len(rows(cli("predict", run.folder, *inputs).out)) == 5
    for path in inputs:
        with pytest.raises(FlowersError):
            source(path)


def test_a_series_of_shards_with_labels_in_json():
    for number in range(3):
        sample = {"png": encode(noise(number)), "mask.png": b"", "json": {"kind": number, "w": 5}}
        save_webdataset(f"d/part-0{number}.tar", [sample])
    assert source("d/part-{00..01}.tar", label_key="kind").classes == ["0", "1"]
    put("d/part-02.tar", Path("d/part-02.tar").read_bytes()[:1024])
    with pytest.raises(FlowersError, match=r"part-02\.tar is damaged"):
        source("d")


@pytest.mark.parametrize("form", ["tar", "parquet", "one row group"])
def test_a_shard_is_not_held_in_memory(form, monkeypatch):
    monkeypatch.setattr(parquet, "_MOST_BYTES_HELD", 1 << 20)
    monkeypatch.setattr(parquet, "_LARGEST_GROUP_HELD", 1 << 20)
    images = [noise(seed, 50_000).tobytes() for seed in range(400)]
    if form == "tar":
        path = save_webdataset("a.tar", [{"png": image, "cls": 0} for image in images])
    else:
        group = 5 if form == "parquet" else 400
        path = save_parquet("a.parquet", images, ["a"], group, label=[0] * 400)
    tracemalloc.start()
    found = source(path).samples
    assert len(hash_samples(found)[0]) == 400
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    for index in np.random.default_rng(0).integers(0, 400, 1000):
        assert found[index].content() == images[index]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(FlowersError, match=r'pip install "\.\[parquet\]"'):
        source(put("a.parquet", b"PAR1"))
