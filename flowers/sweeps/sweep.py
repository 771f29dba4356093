"""A sweep from start to finish. Hydra chooses and launches the trials."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from flowers import cache_folder, config, console, pipeline, storage
from flowers.data.samples import TEST, VALIDATION
from flowers.errors import FlowersError
from flowers.features import cluster
from flowers.overrides import SWEEP_FLAGS, merged, overrides_of, quote_typed, train_command
from flowers.results import summary
from flowers.results.run import FORMAT_VERSION, Run
from flowers.run_files import CONFIG, METRICS
from flowers.storage import user_path
from flowers.sweeps.ranking import Ranking
from flowers.sweeps.trials import RECORD, Trial, run_trial, shared_data
from flowers.training.checkpoint import Plan
from flowers.training.fold_plan import FEWEST_FOR_A_HEADLINE
from flowers.written import Written

_PLAN, _WINNER = "sweep.json", "best"
_FOLDER_SETTING = "hydra.sweep.dir="


def start(arguments: Sequence[str]) -> None:
    chosen = [quote_typed(text) for text in arguments if text.startswith(_FOLDER_SETTING)]
    folder = user_path(config.compose(chosen).hydra.sweep.dir).absolute()
    try:
        with _held(folder):
            _require_empty(folder)
            _sweep([text for text in arguments if not text.startswith(_FOLDER_SETTING)], folder)
    finally:
        with suppress(OSError):
            folder.rmdir()  # It is empty if the sweep never began.


def _held(folder: Path) -> AbstractContextManager[None]:
    return storage.exclusive(
        folder, f"Another sweep is writing to {folder}. Choose another folder."
    )


def _require_empty(folder: Path) -> None:
    if any(path.name != storage.LOCK for path in folder.iterdir()):
        hint = f"continue it with resume={folder}" if (folder / _PLAN).exists() else "empty it"
        raise FlowersError(f"{folder} isn't empty. Choose another folder for the sweep, or {hint}.")


def holds_sweep(folder: Path) -> bool:
    return (folder / _PLAN).is_file()


def resume(folder: Path, more: Sequence[str]) -> None:
    """Run the sweep again. Finished trials answer from their records, so a seeded search retraces
    its steps and goes on as if it had never stopped."""
    plan = json.loads((folder / _PLAN).read_bytes())
    if plan["format_version"] > FORMAT_VERSION:
        raise FlowersError(f"A later release began {folder}. Upgrade flowers.")
    if Path(plan["working_folder"]).is_dir():
        os.chdir(plan["working_folder"])
    with _held(folder):
        _sweep(merged(plan["arguments"], more), folder)


def _sweep(arguments: list[str], folder: Path) -> None:
    plan = {
        "format_version": FORMAT_VERSION,
        "working_folder": str(Path.cwd()),
        "arguments": arguments,
    }
    job = partial(_trial, folder, cache_folder.cache_root(), plan)
    hydra_arguments = [text for text in arguments if text not in SWEEP_FLAGS]
    if "hydra/launcher=ray" in arguments:
        hydra_arguments += _ray_overrides(arguments)
    hydra_arguments += overrides_of({_FOLDER_SETTING[:-1]: folder})
    logging.getLogger("optuna.storages").setLevel(logging.WARNING)
    config.run_with_hydra(["-m", *hydra_arguments], job)
    _save(plan, folder)
    _finish(folder)


def _ray_overrides(arguments: list[str]) -> list[str]:
    """Connect before Hydra does, with Ray's reporting off, and ask for any GPUs."""
    values = dict(text.partition("=")[::2] for text in arguments)
    if "cluster" in values:
        raise FlowersError(
            "Trials would hold the CPUs that extraction needs. Run once with cluster=ADDRESS, "
            "then sweep with hydra/launcher=ray and RAY_ADDRESS."
        )
    address = values.get("hydra.launcher.ray.init.address")
    has_gpus = cluster.connect(address and address.strip("'\"")).get("GPU", 0) > 0
    is_set = any("num_gpus" in key for key in values)
    wants_gpu = has_gpus and values.get("device") != "cpu" and not is_set
    return ["+hydra.launcher.ray.remote.num_gpus=1"] * wants_gpu


def _trial(sweep: Path, cache: Path, plan: dict[str, Any], composed: Any) -> float:
    """This may run on another machine."""
    os.environ["FLOWERS_CACHE"] = str(cache)
    if Path(here := plan["working_folder"]).is_dir():
        os.chdir(here)
    # Changes from `resume` have proved to fit once every earlier trial has answered.
    if not ((config.job_folder() / RECORD).exists() or Plan.find(config.job_folder())):
        _save(plan, sweep)
    # A search must see an earlier failure again, or it would take another path from there.
    retry = "sweep=optuna" not in plan["arguments"]
    return run_trial(composed, config.job_overrides(), config.job_folder(), sweep, retry).objective


def _save(plan: dict[str, Any], folder: Path) -> None:
    storage.write_text(folder / _PLAN, json.dumps(plan, indent=2) + "\n")


def _finish(folder: Path) -> None:
    records = sorted(folder.rglob(RECORD), key=lambda path: (len(str(path)), path))
    if not records:
        raise FlowersError(
            f"No trial left a record in {folder}. On a cluster, it must be on shared storage."
        )
    ranking = Ranking([Trial.read(path) for path in records])
    _write_table(ranking, folder / "sweep.csv")
    errors = dict.fromkeys(str(trial.error) for trial in ranking.failed)
    if not ranking.ranked:
        raise FlowersError(f"Every trial failed. {next(iter(errors))}")
    for error in errors:
        names = [trial.name for trial in ranking.failed if trial.error == error]
        console.warn(
            f"{'Trials' if len(names) > 1 else 'Trial'} {console.some(names)} failed: {error}"
        )
    if not ranking.are_rivals:
        console.show(f"\n{ranking.spread_table()}\n")
        if ranking.idle_settings:
            console.show(
                f"{' and '.join(ranking.idle_settings)} changed nothing. If the data has its own "
                "split, add split.own=false to divide it afresh, and leave out any split.reuse."
            )
        else:
            console.show("These trials differ in data or split, so none is the winner.")
        console.show(f"Each one's score is in {summary.typed(folder / 'sweep.csv')}.")
        return
    best = ranking.ranked[0]
    winner = _train_winner(best, folder / _WINNER)
    tested = ", and only it is scored on the test set" if TEST in winner.metrics else ""
    console.show(f"\n{ranking.table()}\n\nTrial {best.name} wins{tested}.")
    console.show(summary.describe(winner))
    console.show(f"To repeat it:\n  {winner.metrics['command']}")
    judged = Run(folder / best.name).metrics
    if judged["headline"] == VALIDATION and judged[VALIDATION]["images"] < FEWEST_FOR_A_HEADLINE:
        remedy = "" if "finetune" in winner.metrics else " Add split.folds=5 for a steadier one."
        images = console.count(judged[VALIDATION]["images"], "validation image")
        console.warn(f"With {images}, this ranking is largely luck.{remedy}")


def _write_table(ranking: Ranking, path: Path) -> None:
    written = Written(path.parent, path.name)
    if path.exists() and path not in written.files():  # Someone may have added their notes.
        _move_aside(path)
    with written.atomic(path) as partial:
        ranking.write(partial)


def _move_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
    path.rename(next(name for name in names if not name.exists()))


def _train_winner(best: Trial, folder: Path) -> Run:
    command = train_command(best.overrides)
    is_finished, begun = (folder / METRICS).exists(), Plan.find(folder)
    if is_finished and Run(folder).metrics["command"] == command:
        return Run(folder)
    if is_finished or (begun and begun.command != command):
        # A resumed sweep found a better trial. The earlier winner may be in use, so it is kept.
        _move_aside(folder)
    shared_data.sweep = folder.parent
    settings = config.saved_settings(folder.parent / best.name / CONFIG)
    return pipeline.train(pipeline.Job(settings, folder, command, role="winner"), shared_data)
