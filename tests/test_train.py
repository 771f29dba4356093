import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    CLASSES,
    FLOWERS,
    ROOT,
    metrics,
    prepare,
    process,
    put,
    rows,
    settings,
    source,
    train,
    tree,
)

from flowers.data.images.decode import decode
from flowers.features import extraction
from flowers.settings import USUAL_SPLIT
from flowers.system.framework import load_keras
from flowers.training.head import LabelledFeatures
from flowers.training.tasks import SINGLE_LABEL
from flowers.training.trainer import Trainer


def test_train_py_works_with_no_data_and_no_noise():
    done = process(sys.executable, ROOT / "train.py", "data=tfrecord")
    (folder,) = Path("outputs").iterdir()
    found = metrics(folder)
    assert (found["backbone"]["name"], found["precision"]) == ("inception_v3", "int8")
    assert found["counts"] == {"train": 200, "validation": 25, "test": 25, "skipped": 0}
    assert found["headline"] == "cross_validation" and found["cross_validation"]["accuracy"] > 0.95
    assert "cross-validated" in done.stdout and f"predict {folder}" in done.stdout
    assert "data.path=FOLDER" in done.stderr
    starts = {line.split()[0] for line in done.stderr.splitlines()}
    expected = {"Using", "Writing", "Records:", "Downloading", "Preparing", "Device:"}
    assert starts <= expected, done.stderr


def test_the_run_folder(run):
    headers = {
        "split.csv": "sample,label,split,content_hash",
        "predictions.csv": "sample,label,split,predicted,confidence",
        "skipped.csv": "sample,reason",
        "suspects.csv": "sample,label,suggested,score,split",
    }
    assert {name: (run.folder / name).read_text().split("\n")[0] for name in headers} == headers
    assert (run.folder / "labels.txt").read_text().splitlines() == run.metrics["classes"] == CLASSES
    assert (run.metrics["format_version"], run.metrics["precision"]) == (2, "float32")
    tested = [row for row in rows(run.folder / "predictions.csv") if row["split"] == "test"]
    assert len(tested) == run.metrics["counts"]["test"] == 3
    assert (
        np.mean([row["predicted"] == row["label"] for row in tested])
        == run.metrics["test"]["accuracy"]
    )
    assert run.metrics["cross_validation"]["images"] == 36
    assert run.metrics["cross_validation"]["accuracy"] > 0.9


def test_moved_and_renamed_files_give_the_same_numbers_from_the_cache(run, photos, cli):
    for index, path in enumerate(photos.glob("*/*")):
        put(
            Path("Fleurs d'été, [2024] (a=b)", path.parent.name, f"{index}.jpeg"), path.read_bytes()
        )
    cli("train", "data.path=Fleurs d'été, [2024] (a=b)", "hydra.run.dir=again")
    again = metrics("again")
    assert again["features"] == {"computed": 0, "cached": 36}
    assert [again[key] for key in ("test", "cross_validation")] == [
        run.metrics[key] for key in ("test", "cross_validation")
    ]


@pytest.mark.parametrize(
    "name", ["2024_01", "猫 a", "a,b", "${x}", "back\\slash'", "~/photos", "~photos", "true"]
)
def test_paths_mean_what_was_typed(name):
    Path(name).mkdir(parents=True)
    assert settings(f"data.path={name}").data.path == name


def test_the_usual_split_is_the_configs():
    assert settings().split == USUAL_SPLIT


def test_a_file_that_changes_in_mid_run_doesnt_reach_the_cache(photos, cold_cache, monkeypatch):
    shutil.copytree(photos, "own", ignore=shutil.ignore_patterns("[3-9].jpg", "1?.jpg"))
    hash_samples = extraction.hash_samples

    def hash_and_then_change(samples):
        hashed = hash_samples(samples)
        put("own/daisy/0.jpg", (photos / "roses/5.jpg").read_bytes())
        return hashed

    with monkeypatch.context() as patch:
        patch.setattr(extraction, "hash_samples", hash_and_then_change)
        (skipped,) = prepare("data.path=own").selection.skipped
    assert skipped.sample == "daisy/0.jpg" and "changed" in skipped.reason
    put("own/daisy/0.jpg", (photos / "daisy/0.jpg").read_bytes())
    assert prepare("data.path=own").features.computed == 1


def test_only_what_changed_is_computed(photos, cold_cache):
    shutil.copytree(photos, "own", ignore=shutil.ignore_patterns("[3-9].jpg", "1?.jpg"))
    assert prepare("data.path=own").features.computed == 9
    put("own/daisy/0.jpg", (photos / "daisy/5.jpg").read_bytes())
    features = prepare("data.path=own").features
    assert (features.computed, features.cached) == (1, 8)
    assert prepare("data.path=own", "model.features=final_pool").features.computed == 9


def test_features_on_disk_train_the_same_head(run, photos, monkeypatch):
    monkeypatch.setattr(extraction, "_MOST_BYTES_IN_MEMORY", 0)
    assert isinstance(prepare(f"data.path={photos}").features.matrix, np.memmap)
    assert np.array_equal(
        train(photos, split={"folds": 0}).classifier.head.kernel, run.classifier.head.kernel
    )


def test_unreadable_images_are_listed_until_they_are_a_tenth(photos, cli):
    shutil.copytree(photos, "own")
    put("own/daisy/empty.jpg", b"")
    put("own/roses/cut.jpg", (photos / "roses/0.jpg").read_bytes()[:2000])
    cli("train", "data.path=own", "hydra.run.dir=run", "split.test=0", "split.folds=0")
    assert {row["sample"] for row in rows(Path("run/skipped.csv"))} == {
        "daisy/empty.jpg",
        "roses/cut.jpg",
    }
    assert metrics("run")["counts"] == {"train": 33, "validation": 3, "test": 0, "skipped": 2}
    assert "test" not in metrics("run") and metrics("run")["validation"]["accuracy"] == 1
    for index in range(3):
        put(f"own/daisy/{index}.png", "text")
    assert "5 of 41 images are unreadable" in cli("train", "data.path=own", fails=True).err


def test_arrays_in_memory_and_nothing_held_out(photos):
    samples = source(photos).samples[::6]
    images = np.array([decode(sample.content(), 64) for sample in samples])
    run = train(
        (images / 255, [sample.label for sample in samples]), "train.epochs=5", split={"folds": 0}
    )
    assert run.metrics["headline"] is None and run.metrics["counts"]["train"] == 6
    assert [one.predicted for one in run.predict(images)] == [sample.label for sample in samples]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["data.path=nowhere"], "There is no file or folder nowhere"),
        (["data.path=one"], "only one class, a"),
        (["data.path=one/a"], "no labels"),
        (["data.path=one", "data=tfrecord"], "no TFRecord shards"),
        (["one"], "Did you mean data.path=one?"),
        (["train.lerning_rate=1"], "Did you mean train.learning_rate?"),
        (["train.lr=1"], "Did you mean train.learning_rate?"),
        (["data=one/a"], "use data.path=one/a"),
        (["dataset=one"], "use data.path"),
        (["+train.nonsense=1"], "no setting train.nonsense"),
        (["data=hdf5"], "data must be one of"),
        (["train.epochs=many"], "train.epochs"),
        (["train.dropout=1.5"], "train.dropout must be from 0 to below 1. Received: 1.5"),
        (["split.test=0.95"], "below 1"),
        (["seed=1,2"], "add -m"),
        (["seed", "=", "1"], "SETTING=VALUE"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    tree("one", "a/1.png", "a/2.png")
    error = cli("train", *arguments, fails=True).err
    assert message in error and error.count("\n") == 1
    assert not list(Path().glob("outputs/*"))


def test_no_file_is_overwritten(run, photos, cli):
    put("mine/labels.txt", "mine")
    for folder in ("mine", run.folder):
        assert (
            "would overwrite"
            in cli("train", f"data.path={photos}", f"hydra.run.dir={folder}", fails=True).err
        )
    assert Path("mine/labels.txt").read_text() == "mine"


def test_light_commands_dont_import_keras(run, photos):
    for arguments in (
        ["--help"],
        ["train", "--help"],
        ["train", "x=1"],
        ["inspect", photos],
        ["predict", run.folder, photos / "daisy/0.jpg"],
    ):
        imports = process(*FLOWERS, *arguments, check=False, PYTHONPROFILEIMPORTTIME="1").stderr
        assert "flowers.cli" in imports and " keras" not in imports and " tensorflow" not in imports


@pytest.mark.parametrize(("held_out", "chosen"), [(100, 1), (10, 6)])
def test_validation_chooses_the_epoch_unless_it_is_too_small(held_out, chosen):
    matrix = np.random.default_rng(0).normal(size=(300, 16)).astype(np.float16)
    labels = np.int32((matrix[:, 0] > 0) ^ (np.arange(300) >= 200))  # Learning only hurts these.
    trainer = Trainer(2, settings("train.epochs=6", "train.learning_rate=0.01").train, 0, "cpu")
    train, validation = (
        LabelledFeatures(SINGLE_LABEL, matrix, labels, np.arange(*span))
        for span in ((0, 200), (200, 200 + held_out))
    )
    assert trainer.fit(train, validation).number == chosen


def test_a_thousand_classes():
    rng = np.random.default_rng(0)
    labels = np.int32(np.arange(5000) % 1000)
    matrix = np.float16(rng.normal(size=(1000, 256))[labels] + rng.normal(size=(5000, 256)))
    train, validation = (
        LabelledFeatures(SINGLE_LABEL, matrix, labels, np.arange(*span))
        for span in ((0, 4000), (4000, 5000))
    )
    assert Trainer(1000, settings().train, 0, "cpu").fit(train, validation).validation.value > 0.95


@pytest.mark.parametrize("has_room", [True, False])
def test_the_model_is_the_same_whatever_the_cache_and_the_callers_precision(
    has_room, run, photos, cold_cache
):
    shutil.rmtree(cold_cache / "models")
    if not has_room:
        put(cold_cache / "models", "in the way")
    config = load_keras().config
    config.set_dtype_policy("mixed_float16")
    try:
        own = train(photos, "split.folds=0")
        assert config.dtype_policy().name == "mixed_float16"
    finally:
        config.set_dtype_policy("float32")
    assert {layer.dtype_policy.name for layer in own.model._flatten_layers()} == {"float32"}
    assert all(map(np.array_equal, own.model.get_weights(), run.model.get_weights()))
    assert len(list(cold_cache.glob("models/*/*.keras"))) == has_room
