"""Hydra's own features, as its docs write them."""

import logging
import os
import shlex
import shutil
import sqlite3
import sys
from pathlib import Path

import pytest
import yaml
from helpers import FLOWERS, ROOT, metrics, process, put, rows

from flowers.config.launch import Launch
from flowers.config.search_path import SearchPath
from flowers.runs import folder as run_folder
from flowers.sweeps import launching, trials

EXPERIMENT = """# @package _global_
defaults:
  - override /model: mobilenet_v3
data: {path: own}
split: {folds: 0}
train: {epochs: 2}
"""


@pytest.fixture(autouse=True)
def configs(in_empty_folder, photos, run):
    shutil.copytree(photos, "own")
    put("my configs/experiment/quick.yaml", EXPERIMENT)
    put("my configs/mine.yaml", "defaults: [config, experiment/quick, _self_]\nseed: 5")


def saved(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


@pytest.mark.parametrize(
    "arguments",
    [
        ["--config-dir", "my configs", "+experiment=quick"],
        ["+experiment=quick", "--config-dir=my configs", "hydra.job.chdir=true"],
        ["--config-path", "my configs", "--config-name", "mine"],
        ["-cd", "my configs", "-cn", "mine.yaml"],
    ],
)
def test_own_configs_work_and_the_recorded_command_repeats_the_run(cli, arguments):
    cli("train", *arguments, "hydra.run.dir=first")
    assert (saved("first")["train"]["epochs"], metrics("first")["counts"]["train"]) == (2, 30)
    cli(*shlex.split(metrics("first")["command"])[1:], "hydra.run.dir=again")
    assert saved("again") == saved("first") and metrics("again")["test"] == metrics("first")["test"]


def test_globs_help_and_the_users_own_search_path_see_every_folder(cli):
    put("other/experiment/far.yaml", EXPERIMENT + "seed: 7")
    further = f"hydra.searchpath=[file://{Path('other').absolute()}]"
    shown = cli(
        "train", "-cd", "my configs", further, "+experiment=far", "train.epochs=9", "--help"
    )
    assert "seed: 7" in shown.out and "epochs: 9" in shown.out
    cli("train", "-cd", "my configs", "-m", "+experiment=glob(*)", "hydra.sweep.dir=sweep")
    assert "+experiment=quick" in metrics("sweep/best")["command"]


def test_a_sweep_of_experiments_may_vary_the_device():
    search_path, _ = SearchPath.take_from(["-cd", "my configs"])
    assert Launch.of(search_path, ["+experiment=a,b", "device=cpu"]).device is None
    assert Launch.of(search_path, ["seed=1,2", "device=cpu"]).device == "cpu"


def test_a_runs_own_config_trains_again(run):
    process(*FLOWERS, "train", "--config-path", run.folder, "split.folds=0", "hydra.run.dir=again")
    assert metrics("again")["test"] == run.metrics["test"]


def test_resume_keeps_the_flags_from_any_folder(cli, monkeypatch, photos):
    def interrupt(*_):
        raise KeyboardInterrupt

    folder = Path("run").absolute()
    tune = ("train=finetune", "train.blocks=1", "train.epochs=1", f"hydra.run.dir={folder}")
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "finish", interrupt)
        cli("train", "-cd", "my configs", "+experiment=quick", *tune, fails=True)
    monkeypatch.chdir(photos)
    assert "1 of 1 epochs done" in cli("train", f"resume={folder}").err
    assert "--config-dir" in metrics(folder)["command"] and Path.cwd() == photos


def test_an_experiment_may_be_a_sweep(cli):
    sweep = "hydra:\n  mode: MULTIRUN\n  sweep: {dir: sweep}\n  sweeper:\n    params: {seed: '0,1'}"
    put("my configs/experiment/seeds.yaml", EXPERIMENT + sweep)
    cli("train", "--config-dir", "my configs", "+experiment=seeds", "hydra.job.chdir=true")
    assert len(rows(Path("sweep/sweep.csv"))) == 2 and "test" not in metrics("sweep/0")
    cli("train", "resume=sweep")
    cli(*shlex.split(metrics("sweep/best")["command"])[1:], "hydra.run.dir=alone")
    assert metrics("alone")["test"] == metrics("sweep/best")["test"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config-dir", "nowhere"], "no config folder nowhere"),
        (["--config-dir"], "expected one argument"),
        (["--config-name", "other"], "no other.yaml"),
        (["-cp", "my configs", "-cn", "loop"], "includes itself"),
        (["~train.dropout"], "train.dropout is missing"),
        (["-m", "seed=1,2", "--cfg", "job"], "Leave -m out"),
        (["sweep=optuna", "hydra.sweeper.storage=sqlite:///no/s.db"], "no folder no"),
        (["+experiment=quick"], "add --config-dir"),
        (["-cd", "my configs", "+experiment=slow"], "one of"),
        (["-cd", "my configs", "+experiment=bare"], "@package _global_"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    put("my configs/experiment/bare.yaml", "seed: 1")
    put("my configs/loop.yaml", "defaults: [loop, _self_]")
    error = cli("train", *arguments, fails=True).err
    assert message in error and error.count("\n") == 1


@pytest.mark.parametrize("program", ["python train.py", "flowers train"])
def test_tab_completion(program):
    shutil.copy(ROOT / "train.py", ".")
    script = f"""
eval "$({program} -sc install=bash)"
complete -p {program.split()[0]}
for word in train.lea model=mo; do
    COMP_LINE="{program} $word" COMP_CWORD=2 hydra_bash_completion
    echo "${{COMPREPLY[@]}}"
done
"""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    installed, *choices = process("bash", "-c", script, PATH=path).stdout.splitlines()
    assert "hydra_bash_completion" in installed
    assert choices == ["train.learning_rate=", "model=mobilenet_v3"]


def test_a_search_with_sqlite_storage_stops_and_goes_on(cli, monkeypatch):
    search = ("-m", "sweep=optuna", "data.path=own", "train.epochs=1", "hydra.sweep.dir=sweep")
    study = ("storage=sqlite:///study.db", "n_trials=4", "n_jobs=2")
    search += tuple(f"hydra.sweeper.{setting}" for setting in study)
    train = trials.TrialRunner._train

    def stopped_at_the_third(runner, trial, *others):
        if trial.name == "2":
            raise KeyboardInterrupt
        return train(runner, trial, *others)

    monkeypatch.setattr(logging, "raiseExceptions", False)  # Optuna holds an earlier test's stream.
    monkeypatch.setattr(trials.TrialRunner, "_train", stopped_at_the_third)
    assert "one at a time" in cli("train", *search, fails=True).err
    for _ in range(2):
        cli("train", "resume=sweep")
        assert len({row["train.dropout"] for row in rows(Path("sweep/sweep.csv"))}) == 4
    query = "select count(*) from trials where state = 'COMPLETE'"
    assert sqlite3.connect("study.db").execute(query).fetchone() == (4,)

    monkeypatch.setattr(launching, "version", lambda name: "2.0")
    assert (
        "sqlalchemy<2" in cli("train", "resume=sweep", "hydra.sweeper.n_trials=5", fails=True).err
    )
