import shlex
from pathlib import Path

import pytest
from helpers import metrics, rows

from flowers.sweeps import trials
from flowers.sweeps.ranking import Ranking
from flowers.sweeps.trial_record import Trial


@pytest.fixture
def sweep(cli, photos, run):
    def start(*overrides, folder="sweep", **options):
        return cli(
            "train", "-m", f"data.path={photos}", *overrides, f"hydra.sweep.dir={folder}", **options
        )

    return start


def test_a_grid_survives_a_failure_and_only_its_winner_sees_the_test_set(sweep, cli):
    output = sweep("train.learning_rate=1e-6,3e-4", "train.dropout=0.2,1.5", "split.folds=2")
    table = rows(Path("sweep/sweep.csv"))
    assert [(row["rank"], row["status"]) for row in table] == [
        ("1", "ok"),
        ("2", "ok"),
        ("", "failed"),
        ("", "failed"),
    ]
    assert (
        "train.dropout must be" in table[2]["error"]
        and output.err.count("train.dropout must be") == 1
    )
    for row in table[:2]:
        folder = Path("sweep", row["trial"])
        assert "test" not in metrics(folder) and not (folder / "model.keras").exists()
        assert {one["split"] for one in rows(folder / "predictions.csv")} == {"validation"}
    best, trial = metrics("sweep/best"), metrics(Path("sweep", table[0]["trial"]))
    assert best["test"]["images"] == 3 and Path("sweep/best/model.keras").exists()
    assert (
        best["cross_validation"] == trial["cross_validation"]
        and trial["cross_validation"]["images"] == 33
    )

    cli(*shlex.split(output.out.splitlines()[-1])[1:], "hydra.run.dir=alone")
    assert (metrics("alone")["validation"], metrics("alone")["test"]) == (
        trial["validation"],
        best["test"],
    )
    assert "resume=" in sweep("seed=1,2", fails=True).err
    plan = Path("sweep/sweep.json").read_text()
    assert (
        "start a new one" in cli("train", "resume=sweep", "train.dropout=0.2,0.3", fails=True).err
    )
    assert Path("sweep/sweep.json").read_text() == plan
    Path("sweep/sweep.csv").write_text("my notes")
    cli("train", "resume=sweep")
    assert Path("sweep/sweep-1.csv").read_text() == "my notes"
    assert rows(Path("sweep/sweep.csv")) == table


def test_ties_go_to_the_lower_loss():
    scores = {"a": (0.9, 0.1), "b": (0.95, 0.4), "c": (0.95, 0.3)}
    listed = [Trial(name, [], *score) for name, score in scores.items()]
    assert [trial.name for trial in Ranking(listed).ranked] == ["c", "b", "a"]
    assert max(listed, key=lambda trial: trial.objective).name == "c"


def test_a_sweep_over_splits_crowns_nothing(sweep):
    output = sweep("split.seed=0,1,2").out
    assert "mean validation" in output and "±" in output and not Path("sweep/best").exists()
    assert [row["rank"] for row in rows(Path("sweep/sweep.csv"))] == [""] * 3


def test_a_mistake_in_every_trial_is_one_error(cli):
    assert (
        cli("train", "-m", "data.path=nowhere", "seed=1,2", fails=True).err.count(
            "There is no file"
        )
        == 1
    )


def test_a_stopped_search_resumes_as_if_undisturbed(sweep, cli, monkeypatch):
    search = (
        "sweep=optuna",
        "hydra.sweeper.n_trials=5",
        "hydra.sweeper.sampler.n_startup_trials=2",
        "train.epochs=3",
    )
    sweep(*search, folder="whole")
    train, trained = trials.TrialRunner._train, []

    def interrupted_once(runner, trial, *others):
        trained.append(trial.name)
        if len(trained) == 4:
            raise KeyboardInterrupt
        return train(runner, trial, *others)

    monkeypatch.setattr(trials.TrialRunner, "_train", interrupted_once)
    sweep(*search, folder="stopped", fails=True)
    cli("train", "resume=stopped")
    assert trained == ["0", "1", "2", "3", "3", "4"]
    table = rows(Path("whole/sweep.csv"))
    assert (
        rows(Path("stopped/sweep.csv")) == table
        and len({row["train.dropout"] for row in table}) == 5
    )
    assert (
        repr(float(table[0]["train.dropout"]))
        in Path("whole/optimization_results.yaml").read_text()
    )
    assert "start a new one" in cli("train", "resume=stopped", "train.epochs=4", fails=True).err


def test_a_ranking_on_few_images_says_so(sweep):
    output = sweep("seed=0,1", "train.epochs=1")
    assert "3 test images, too few" in output.out and "Add split.folds" in output.err
