import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, process, put, rows, source
from PIL import Image

import flowers
from flowers import records


def test_files_folders_globs_and_bad_files(run, photos, cli):
    bad = put("bad.jpg", "text")
    inputs = (
        photos / "daisy/0.jpg",
        bad,
        "missing.jpg",
        photos / "roses",
        f"{photos}/tulips/1?.jpg",
    )
    output = cli("predict", run.folder, *inputs)
    found = rows(output.out)
    assert list(found[0]) == ["sample", "predicted", "confidence"]
    assert [row["predicted"] for row in found] == ["daisy"] + ["roses"] * 12 + ["tulips"] * 2
    assert "bad.jpg" in output.err and "missing.jpg" in output.err
    assert "None of the images" in cli("predict", run.folder, bad, fails=True).err


def test_it_repeats_the_runs_own_predictions(run, photos, cli):
    cli("predict", run.folder, photos, "--top-k", "9", "--output", "out.csv")
    found = {row["sample"]: row for row in rows(Path("out.csv"))}
    for row in rows(run.folder / "predictions.csv"):
        own = found[row["sample"]]
        assert own["predicted"] == row["predicted"]
        assert float(own["confidence"]) == pytest.approx(float(row["confidence"]), abs=1e-4)
        assert sorted(own[key] for key in ("predicted", "predicted_2", "predicted_3")) == CLASSES
    assert "--force" in cli("predict", run.folder, photos, "--output", "out.csv", fails=True).err


def test_python_inputs(run, photos):
    path = photos / "roses/0.jpg"
    pixels = np.asarray(Image.open(path))
    (shard,) = records.write("unlabelled.tfrecord", [{"image": path.read_bytes()}])
    for given in (
        str(path),
        pixels,
        pixels[None] / 255,
        [pixels],
        Image.open(path),
        [path.read_bytes()],
        shard,
    ):
        (found,) = flowers.load(run.folder).predict(given)
        assert found.probabilities == run.predict(path)[0].probabilities


def test_a_moved_run_works_offline_on_an_empty_cache(run, photos, cli, monkeypatch):
    expected = cli("predict", run.folder, photos / "daisy").out
    shutil.copytree(run.folder, "moved")
    monkeypatch.setenv("FLOWERS_CACHE", "empty")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert cli("predict", "moved", photos / "daisy").out == expected
    put("moved/metrics.json", json.dumps({**run.metrics, "format_version": 2}))
    assert "Upgrade flowers" in cli("predict", "moved", photos, fails=True).err
    assert (
        f"such as {run.folder}"
        in cli("predict", run.folder.with_name("RUN"), photos, fails=True).err
    )
    assert "isn't a finished run" in cli("predict", "empty", photos, fails=True).err


def test_plain_keras_opens_the_model(run, photos):
    script = """
import sys
sys.modules["flowers"] = None
import keras, numpy, PIL.Image
model = keras.saving.load_model(sys.argv[1])
photos = (numpy.array(PIL.Image.open(path))[None] for path in sys.argv[2:])
print([numpy.array(model(photo))[0].tolist() for photo in photos])
"""
    paths = sorted(photos.glob("*/0.jpg"))
    plain = json.loads(
        process(sys.executable, "-c", script, run.folder / "model.keras", *paths).stdout
    )
    own = [[one.probabilities[name] for name in CLASSES] for one in run.predict(paths)]
    np.testing.assert_allclose(plain, own, atol=0.02)


def test_evaluate_matches_classes_by_name(run, photos, cli):
    for own, name in (("tulips", "tulips"), ("roses", "roses"), ("daisy", "orchid")):
        shutil.copytree(photos / own, f"new/{name}")
    output = cli("evaluate", run.folder, "new", "--json")
    found = json.loads(output.out)
    assert (found["accuracy"], found["images"], found["unknown_classes"]) == (1, 24, {"orchid": 12})
    assert (found["seen_in_training"], found["not_trained_on"]["images"]) == (20, 4)
    assert "orchid" in output.err


def test_evaluate_asks_for_names_and_doesnt_guess(run, photos, cli):
    samples = source(photos).samples
    records.write(
        "ids", [{"image": one.content(), "label": 2 - CLASSES.index(one.label)} for one in samples]
    )
    assert "--labels" in cli("evaluate", run.folder, "ids-*", fails=True).err
    put("names.txt", "\n".join(CLASSES[::-1]))
    assert (
        "100.0%"
        in cli("evaluate", run.folder, "ids-*", "--labels", "names.txt").out.splitlines()[-1]
    )


def test_a_changed_model_never_becomes_the_pretrained_engine(run, photos, cli, monkeypatch):
    changed = flowers.load(shutil.copytree(run.folder, "changed"))
    layer = changed.model.get_layer("backbone").get_layer("Conv2d_1a_3x3")
    layer.kernel.assign(-layer.kernel)
    changed.model.save("changed/model.keras")
    monkeypatch.setenv("FLOWERS_CACHE", "empty")
    assert "has changed since" in cli("predict", "changed", photos, fails=True).err
    assert not list(Path("empty").glob("engines/*/"))
