"""The headline estimates the accuracy on new images, whatever the data."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import EDITS, encode, metrics, prepare, put, rows, train, with_splits

from flowers.data.images import drawing
from flowers.reports import summary
from flowers.runs import outcome
from flowers.training import fold_plan
from flowers.training.tasks import SINGLE_LABEL

QUICK = "train.epochs=2"


@pytest.fixture(scope="module")
def augmented(tmp_path_factory):
    """Forty pictures, with three edited copies of each. A coin chose each picture's label."""
    folder, rng = tmp_path_factory.mktemp("augmented"), random.Random(0)
    for number in range(40):
        picture = drawing.scene("sunflowers", random.Random(f"coin{number}"))
        copies = [EDITS[edit](picture) for edit in rng.sample(sorted(EDITS), 3)]
        for copy, image in enumerate([picture, *copies]):
            path = folder / ["heads", "tails"][number % 2] / f"{number}_{copy}.jpg"
            put(path, encode(image, "JPEG"))
    return folder


def test_copies_dont_flatter_the_headline_or_the_confidence(augmented, cli):
    output = cli("train", f"data.path={augmented}", "hydra.run.dir=run", QUICK)
    found = metrics("run")
    score = found[found["headline"]]
    assert (found["headline"], score["images"]) == ("cross_validation", 160)
    assert score["accuracy"] <= 0.58 and found["temperature"] > 2
    assert score["interval"][1] - score["interval"][0] > 0.27  # As for 40 images, not for 160.
    assert "edited copies" in output.err and "no better than that" in output.out
    assert "commonest class scores 50.0%" in Path("run/report.html").read_text()
    pairs = [(row["sample"], row["other"]) for row in rows(Path("run/duplicates.csv"))]
    assert sum(one.split("_")[0] == other.split("_")[0] for one, other in pairs) >= 110


def test_a_few_pictures_in_many_sizes_are_a_few_pictures():
    for number in range(4):
        picture = drawing.scene("tulips", random.Random(number))
        for side in range(150, 270, 12):
            put(f"data/{number % 2}/{number}_{side}.png", encode(picture.resize((side, side))))
    families = prepare("data.path=data").duplicates.families
    assert sorted(map(len, families)) == [10] * 4


def test_copies_dont_flatter_a_sweep(augmented, cli):
    cli("train", "-m", f"data.path={augmented}", "seed=0,1", QUICK, "hydra.sweep.dir=sweep")
    assert all(float(row["validation_accuracy"]) <= 0.6 for row in rows(Path("sweep/sweep.csv")))
    best = metrics("sweep/best")
    assert best[best["headline"]]["accuracy"] <= 0.6
    assert "optimistic" in " ".join(summary.remarks(SINGLE_LABEL, best))


def test_large_data_stops_folding_once_it_has_enough(augmented, monkeypatch):
    monkeypatch.setattr(fold_plan, "FEWEST_FOR_A_HEADLINE", 10)
    monkeypatch.setattr(fold_plan, "_ENOUGH_DISTINCT_IMAGES", 12)
    assert train(augmented, QUICK).metrics["cross_validation"]["images"] == 64


def test_an_own_test_set_of_copies_gives_way_to_folds_of_the_training_images(augmented, cli):
    for path in augmented.glob("*/*"):
        split = "test" if path.stem.endswith("_1") else "train"
        put(Path("data", split, path.parent.name, path.name), path.read_bytes())
    found = train("data", QUICK, output="run").metrics
    assert "trained on 40 of these 40" in cli("evaluate", "run", "data/test").err
    assert "test" not in found and found["headline"] == "cross_validation"
    assert found["cross_validation"]["images"] == 120
    without_folds = train("data", QUICK, "split.folds=0").metrics
    assert (
        without_folds["headline"] is None
        and "are copies" in summary.remarks(SINGLE_LABEL, without_folds)[0]
    )


def test_the_datas_own_images_are_the_headline_however_few(photos, cli):
    data = with_splits(photos, "data")
    output = cli("train", f"data.path={data}", "hydra.run.dir=own", "split.seed=3", QUICK)
    assert metrics("own")["headline"] == "test" and "cross_validation" not in metrics("own")
    assert "6 test images of the data's own split, too few" in output.out
    assert "split.seed can change nothing" in output.err

    folded = train(data, QUICK, "split.folds=2").metrics
    assert (folded["headline"], folded["cross_validation"]["images"]) == ("test", 27)
    afresh = train(data, QUICK, "split.folds=2", "split.own=false").metrics
    assert (afresh["headline"], afresh["cross_validation"]["images"]) == ("cross_validation", 36)

    shutil.rmtree(data / "test")
    assert train(data, QUICK).metrics["headline"] == "validation"


def test_a_small_own_test_set_is_joined_by_a_large_validation_set(photos, monkeypatch):
    data = with_splits(photos, "data")
    for old, new in (("val", "swap"), ("test", "val"), ("swap", "test")):
        (data / old).rename(data / new)
    monkeypatch.setattr(outcome, "FEWEST_FOR_A_HEADLINE", 5)
    run = train(data, QUICK)
    assert (run.metrics["headline"], run.metrics["held_out"]["images"]) == ("held_out", 9)
    assert "own 9 validation and test images" in (run.folder / "report.html").read_text()


def test_a_sweep_over_a_seed_that_does_nothing_says_so(photos, cli):
    data = with_splits(photos, "data")
    said = cli("train", "-m", f"data.path={data}", "split.seed=0,1", QUICK).out
    assert "split.own=false" in said and "±" not in said


def test_a_sweep_without_a_test_set_has_no_headline(photos, cli):
    arguments = (f"data.path={photos}", "seed=0,1", "split.test=0", QUICK, "hydra.sweep.dir=sweep")
    said = cli("train", "-m", *arguments).out
    assert metrics("sweep/best")["headline"] is None and "Accuracy:" not in said
    assert "There is no test score" in said and "scored on the test set" not in said
    assert "that score is optimistic" in Path("sweep/best/report.html").read_text()


@pytest.mark.parametrize("name", ["a.npz", "a.npy"])
def test_evaluate_recognises_training_images_in_arrays(run, photos, cli, name):
    cli("convert", photos, name, "--to", "npy")
    found = json.loads(cli("evaluate", run.folder, name, "--json").out)
    assert (found["seen_in_training"], found["not_trained_on"]["images"]) == (30, 6)


@pytest.mark.parametrize(
    ("accuracy", "low", "verdict"),
    [(0.7, 0.6, "is no better"), (0.75, 0.65, "may be no better"), (0.9, 0.8, "scores 70.0%.")],
)
def test_the_verdict_on_guessing(accuracy, low, verdict):
    score = {"accuracy": accuracy, "interval": [low, 1], "baseline_accuracy": 0.7}
    said = summary.against_guessing(SINGLE_LABEL, score)
    assert verdict in said and ("no better" in said) == ("no better" in verdict)


def test_clean_photos_lose_next_to_nothing_as_copies(real_run):
    found = real_run.metrics
    assert found["headline"] == "test" and found["test"]["images"] >= 0.97 * found["counts"]["test"]
    assert np.isclose(found["test"]["macro_f1"], found["test"]["accuracy"], atol=0.02)
