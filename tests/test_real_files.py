"""Other people's files, read in place from FLOWERS_TEST_DATA."""

import json
import shutil

import numpy as np
import pytest
from helpers import SPLIT, rows, source, train

from flowers.data.convert import writers
from flowers.data.quick_selection import select_quickly


@pytest.mark.parametrize(
    ("path", "classes", "counts", "said"),
    [
        ("flower_photos", ("daisy", 5), (1487, 186, 186, 2), ""),
        ("tfrecord/slim", ("daisy", 5), (112, 15, 13, 0), "flowers_validation_00004-of-00005"),
        ("tfrecord/inception", ("htcBack", 10), (30, 10, 10, 0), ""),
        ("tfrecord/tfds_keys", ("airplane", 10), (115, 13, 128, 0), ""),
        ("tfrecord/raw_pixels", ("0", 2), (128, 16, 16, 0), "64x64x3"),
        ("npy/flower_processed_data.npy", ("0", 2), (4, 2, 2, 0), "from 0 to 1"),
        ("eggs", ("Pertengahan", 4), (429, 165, 68, 0), "_classes.csv"),
        ("webdataset/sample.tgz", ("0", 10), (71, 10, 9, 0), ""),
        ("npy/pneumoniamnist.npz", ("0", 2), (2424, 270, 468, 4), ""),
    ],
)
def test_sources(shared, path, classes, counts, said):
    found = source(shared / path)
    assert (found.classes[0], len(found.classes)) == classes
    assert tuple(select_quickly(found, SPLIT).counts().values()) == counts
    assert said in " ".join(found.notes + found.warnings)


@pytest.mark.parametrize(
    ("path", "records", "features", "refusal"),
    [
        ("tfrecord/detection", 100, 11, "detection data"),
        ("example/tapas.pbtxt", 1, 22, "no image feature"),
    ],
)
def test_what_can_be_inspected_but_not_trained_on(shared, cli, path, records, features, refusal):
    found = json.loads(cli("inspect", shared / path, "--json").out)
    assert (found["records"], len(found["features"])) == (records, features)
    assert refusal in cli("train", f"data.path={shared / path}", fails=True).err


def test_binary_and_text_examples_agree(shared, cli):
    binary, text = (
        json.loads(cli("inspect", shared / f"example/cifar10.{suffix}", "--json").out)["examples"]
        for suffix in ("pb", "pbtxt")
    )
    assert binary == text and text[0]["label"]["values"] == [7]


def test_the_python_2_bundle_trains(shared):
    run = train(shared / "npy/flower_processed_data.npy")
    assert [row["split"] for row in rows(run.folder / "predictions.csv")] == ["validation"] * 2 + [
        "test"
    ] * 2


def test_the_photos_train_well_and_alike_from_tfrecords(shared, real_run, tmp_path):
    assert real_run.metrics["test"]["accuracy"] > 0.88
    assert real_run.metrics["validation"]["calibration_error"] < 0.05
    assert {row["sample"].split("/")[0] for row in rows(real_run.folder / "skipped.csv")} == {
        "roses",
        "tulips",
    }
    photos = source(shared / "flower_photos")
    writers.shards(photos.samples, photos.classes, tmp_path / "photos.tfrecords")
    again = train(tmp_path / "photos.tfrecords-*")
    assert again.metrics["features"]["computed"] == 0
    assert again.metrics["test"] == real_run.metrics["test"]


def test_a_class_cut_to_a_twentieth_is_still_recognised(shared, real_run, tmp_path):
    shutil.copytree(shared / "flower_photos", "cut", ignore=shutil.ignore_patterns("sunflowers"))
    sunflowers = sorted((shared / "flower_photos/sunflowers").iterdir())
    (tmp_path / "cut").chmod(0o755)
    (tmp_path / "cut/sunflowers").mkdir()
    for path in sunflowers[::20]:
        shutil.copy(path, "cut/sunflowers")
    run = train("cut")
    assert np.mean([one.predicted == "sunflowers" for one in run.predict(sunflowers[1::4])]) > 0.65
    others = [row for row in rows(run.folder / "predictions.csv") if row["label"] != "sunflowers"]
    assert np.mean([row["predicted"] == row["label"] for row in others]) > 0.88
