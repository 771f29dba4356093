import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import CLASSES, noise, put, rows, source, train
from PIL import Image

import flowers
from flowers import records
from flowers.data.images.decode import decode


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
    put("moved/metrics.json", json.dumps({**run.metrics, "format_version": 99}))
    assert "Upgrade flowers" in cli("predict", "moved", photos, fails=True).err
    assert (
        f"such as {run.folder}"
        in cli("predict", run.folder.with_name("RUN"), photos, fails=True).err
    )
    assert "isn't a finished run" in cli("predict", "empty", photos, fails=True).err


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


def test_a_changed_model_is_refused_whatever_the_cache_holds(run, photos, cli, monkeypatch):
    changed = flowers.load(shutil.copytree(run.folder, "changed"))
    layer = changed.model.get_layer("backbone").get_layer("stem")
    layer.kernel.assign(-layer.kernel)
    changed.model.save("changed/model.keras")
    for command, *arguments in (
        ("predict", photos),
        ("evaluate", photos),
        ("export", "--to", "keras", "--output", "m.keras"),
    ):
        assert "has changed since" in cli(command, "changed", *arguments, fails=True).err
    monkeypatch.setenv("FLOWERS_CACHE", "empty")
    assert "has changed since" in cli("predict", "changed", photos, fails=True).err
    assert not list(Path("empty").glob("engines/*/"))


@pytest.fixture(scope="module")
def greys(photos):
    """Twelve greyscale images from -1 to 1, and their labels."""
    samples = source(photos).samples[::3]
    images = np.array([decode(one.content(), 48).mean(axis=2) for one in samples])
    return images / 127.5 - 1, [one.label for one in samples]


@pytest.fixture(scope="module")
def grey_run(greys, tmp_path_factory):
    return train(greys, "split.folds=0", output=tmp_path_factory.mktemp("grey"))


def test_arrays_are_read_with_the_range_that_was_trained_on(grey_run, greys, cli, capfd):
    bright = np.abs(greys[0][0])  # Alone, this looks like 0 to 1.
    (expected,) = grey_run.predict(np.uint8(127.5 * (bright + 1) + 0.5))
    reopened = flowers.load(grey_run.folder)
    for found in (
        reopened.predict(bright),
        reopened.predict([bright, b"unreadable"])[:1],
        reopened.predict(bright + 1, value_range=(0, 2)),
    ):
        assert found[0].probabilities == pytest.approx(expected.probabilities, abs=1e-3)
    np.savez("bright.npz", images=bright[None])
    (row,) = rows(cli("predict", grey_run.folder, "bright.npz").out)
    assert float(row["confidence"]) == pytest.approx(expected.confidence, abs=1e-3)

    (other,) = reopened.predict(127.5 * (bright + 1))
    assert other.probabilities == pytest.approx(expected.probabilities, abs=1e-3)
    assert "which these don't fit" in capfd.readouterr().err


@pytest.mark.parametrize("number", [3, 4])
def test_a_stack_of_greys_is_several_images_and_channels_first_is_one(
    run, grey_run, greys, photos, number
):
    stack = greys[0][::3][:number]
    assert len(grey_run.predict(stack)) == len(run.predict(stack)) == number
    photo = np.asarray(Image.open(photos / "daisy/0.jpg").convert("RGBA"))[..., :number]
    assert [one.predicted for one in run.predict(photo.transpose(2, 0, 1))] == ["daisy"]
    with pytest.raises(flowers.FlowersError, match=r"list\(array\)"):
        run.predict(0.4 * noise(0, (number, 60, 60)) + 0.55 * noise(1, (60, 60)))


def test_a_column_of_paths(run, photos):
    paths = [str(photos / name / "0.jpg") for name in CLASSES]
    table = pandas.DataFrame({"path": paths, "label": CLASSES}, index=[7, 3, 5])
    for given in (table, table["path"], table["path"].map(Path), np.array(paths), iter(paths)):
        assert [one.predicted for one in run.predict(given)] == CLASSES
    with pytest.raises(flowers.FlowersError, match="column of paths"):
        run.predict(table.to_numpy())
