"""What the first release stored still opens. That release itself writes it, from git's history."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, SPLIT, metrics, process, rows, source

import flowers
from flowers.data.quick_selection import select_quickly

RELEASE = "d5195fe"
FORMS = {"folder": "directory", "shards": "tfrecord", "arrays.npz": "npy", "bundle.npy": "npy"}
SCRIPT = f"""
import json, sys
from contextlib import suppress
from pathlib import Path
import flowers
from flowers.cli import main
from flowers.results import folder
from flowers.training.tuner import Tuner
assert Path(flowers.__file__).parts[-3] == "release"

run = flowers.train("photos", "split.folds=0", output="run")
Path("expected.json").write_text(json.dumps([one.probabilities for one in run.predict("photos")]))
for name, form in {FORMS}.items():
    main(["convert", "photos", name, "--to", form])

def interrupt(*_):
    raise KeyboardInterrupt

finish = folder.finish
folder.finish = lambda path, *rest: interrupt() if path.name == "1" else finish(path, *rest)
with suppress(SystemExit):
    main(["train", "-m", "data.path=photos", "seed=0,1", "hydra.sweep.dir=sweep"])
Tuner.backbone = interrupt
with suppress(KeyboardInterrupt):
    tune = ("train=finetune", "train.blocks=1", "train.epochs=1", "split.validation=0")
    flowers.train("photos", *tune, output="tuning")
"""


@pytest.fixture(scope="module")
def stored(photos, tmp_path_factory):
    git = ("git", "-C", ROOT)
    if process(*git, "cat-file", "-e", RELEASE, check=False).returncode:
        pytest.skip("needs the project's git history")
    folder = tmp_path_factory.mktemp("stored")
    process(*git, "archive", "--output", folder / "release.zip", RELEASE, "flowers", "conf")
    shutil.unpack_archive(folder / "release.zip", folder / "release")
    shutil.copytree(photos, folder / "photos", ignore=shutil.ignore_patterns("[4-9].jpg", "1?.jpg"))
    script = f"import os; os.chdir({str(folder)!r})\n{SCRIPT}"
    process(sys.executable, "-c", script, PYTHONPATH=str(folder / "release"))
    return folder


def test_a_run_gives_the_same_predictions(stored, cli):
    found = [one.probabilities for one in flowers.load(stored / "run").predict(stored / "photos")]
    assert found == json.loads((stored / "expected.json").read_text())
    scores = json.loads(cli("evaluate", stored / "run", stored / "photos", "--json").out)
    assert scores["seen_in_training"] == metrics(stored / "run")["counts"]["train"]


@pytest.mark.parametrize("name", FORMS)
def test_a_conversion_keeps_its_labels_and_split(stored, name):
    selection = select_quickly(source(stored / name), SPLIT)
    labels = (entry.sample.label for entry in selection.entries)
    expected = [(row["label"], row["split"]) for row in rows(stored / "run/split.csv")]
    assert sorted(zip(labels, selection.splits, strict=True)) == sorted(expected)


def test_a_stopped_sweep_goes_on(stored, cli):
    cli("train", f"resume={stored / 'sweep'}")
    assert [row["rank"] for row in rows(stored / "sweep/sweep.csv")] == ["1", "2"]
    assert metrics(stored / "sweep/best")["headline"] == "test"


def test_stopped_fine_tuning_goes_on_with_the_defaults_that_it_had(stored, cli):
    assert "1 of 1 epochs done" in cli("train", f"resume={stored / 'tuning'}").err
    assert metrics(stored / "tuning")["finetune"]["kept_epoch"] == 1
    assert "learning_rate: 0.0004" in Path(stored, "tuning/config.yaml").read_text()
