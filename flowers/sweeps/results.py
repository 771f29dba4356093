"""The end of a sweep: its table, its winner, and what it says of them."""

from itertools import count
from pathlib import Path

from flowers import pipeline
from flowers.config import composing
from flowers.data.samples import TEST, VALIDATION
from flowers.errors import FlowersError
from flowers.reports import summary
from flowers.runs.run import Run
from flowers.sweeps.ranking import Ranking
from flowers.sweeps.trial_record import RECORD, Trial
from flowers.sweeps.trials import TrialRunner
from flowers.system import console
from flowers.system.run_files import CONFIG, METRICS
from flowers.system.written import Written
from flowers.training.finetune.plan import CheckpointPlan
from flowers.training.fold_plan import FEWEST_FOR_A_HEADLINE
from flowers.training.job import Role

_TABLE, _WINNER = "sweep.csv", "best"


def finish(runner: TrialRunner) -> None:
    folder = runner.sweep
    ranking = Ranking(_read_trials(folder))
    _write_table(ranking, folder / _TABLE)
    _report_failures(ranking)
    if not ranking.is_comparable:
        _show_spread(ranking, folder / _TABLE)
        return
    best = ranking.ranked[0]
    winner = _train_winner(runner, best)
    tested = ", and only it is scored on the test set" if TEST in winner.metrics else ""
    console.show(f"\n{ranking.table()}\n\nTrial {best.name} wins{tested}.")
    console.show(summary.describe(winner))
    console.show(f"To repeat it:\n  {winner.metrics['command']}")
    _warn_of_luck(Run(folder / best.name))


def _read_trials(folder: Path) -> list[Trial]:
    in_numeric_order = sorted(folder.rglob(RECORD), key=lambda path: (len(str(path)), path))
    if not in_numeric_order:
        raise FlowersError(
            f"No trial left a record in {folder}. On a cluster, it must be on shared storage."
        )
    return [Trial.read(path.parent) for path in in_numeric_order]


def _report_failures(ranking: Ranking) -> None:
    if not ranking.ranked:
        raise FlowersError(f"Every trial failed. {ranking.failed[0].error}")
    for error in dict.fromkeys(trial.error for trial in ranking.failed):
        names = [trial.name for trial in ranking.failed if trial.error == error]
        noun = "Trials" if len(names) > 1 else "Trial"
        console.warn(f"{noun} {console.first_few(names)} failed: {error}")


def _show_spread(ranking: Ranking, table: Path) -> None:
    console.show(f"\n{ranking.spread_table()}\n")
    if ranking.idle_settings:
        console.show(
            f"{' and '.join(ranking.idle_settings)} changed nothing. If the data has its own "
            "split, add split.own=false to divide it afresh, and leave out any split.reuse."
        )
    else:
        console.show("These trials differ in data or split, so none is the winner.")
    console.show(f"Each one's score is in {summary.shell_path(table)}.")


def _warn_of_luck(trial: Run) -> None:
    metrics = trial.metrics
    if metrics["headline"] == VALIDATION and metrics[VALIDATION]["images"] < FEWEST_FOR_A_HEADLINE:
        remedy = "" if "finetune" in metrics else " Add split.folds=5 for a steadier one."
        images = console.count(metrics[VALIDATION]["images"], "validation image")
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


def _train_winner(runner: TrialRunner, best: Trial) -> Run:
    folder = runner.sweep / _WINNER
    settings = composing.saved_settings(runner.sweep / best.name / CONFIG)
    job = runner.job(settings, folder, best.overrides, Role.WINNER)
    is_finished, begun = (folder / METRICS).exists(), CheckpointPlan.find(folder)
    if is_finished and Run(folder).metrics["command"] == str(job.command):
        return Run(folder)
    if is_finished or (begun and str(begun.command) != str(job.command)):
        # A resumed sweep found a better trial. The earlier winner may be in use, so it is kept.
        _move_aside(folder)
    return pipeline.train(job, runner.data)
