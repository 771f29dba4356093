"""How many planted wrong labels the audit finds, and what the audit and its displays cost."""

import dataclasses
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, settings_for, verdict
from benchmarks.inputs import filled_up
from flowers import pipeline
from flowers.audit.suspects import find_suspects
from flowers.config.command import Command
from flowers.reports import page, recorder
from flowers.reports.dashboard import Dashboard
from flowers.training.job import Job


def share_planted(data, seed: int) -> float:
    """Relabel 5% at random, and look at as many of the first suspects."""
    rng, selection = np.random.default_rng(seed), data.selection
    planted = rng.choice(np.flatnonzero(selection.splits), len(selection.entries) // 20, False)
    entries, classes = list(selection.entries), selection.classes
    for row in planted:
        wrong = classes[(selection.labels[row] + rng.integers(1, len(classes))) % len(classes)]
        sample = dataclasses.replace(entries[row].sample, label=wrong)
        entries[row] = dataclasses.replace(entries[row], sample=sample)
    suspects = find_suspects(
        data.task, dataclasses.replace(selection, entries=entries), data.features.matrix
    )
    return np.isin([suspect.row for suspect in suspects[: len(planted)]], planted).mean()


def clock(owner: object, name: str, seconds: dict[str, float]) -> None:
    original = getattr(owner, name)

    def clocked(*arguments):
        start = time.perf_counter()
        result = original(*arguments)
        seconds[name] = round(time.perf_counter() - start, 2)
        return result

    setattr(owner, name, clocked)


def main(options: Namespace) -> None:
    photos = options.photos
    data = pipeline.prepare(settings_for(photos))
    shares = [share_planted(data, seed) for seed in range(10)]
    verdict(f"Planted among the first (worst {min(shares):.3f})", np.mean(shares), at_least=0.8)

    seconds: dict[str, float] = {}
    for owner, name in (
        (pipeline, "find_duplicates"),
        (recorder, "find_suspects"),
        (Dashboard, "add_outcome"),
        (page, "render"),
    ):
        clock(owner, name, seconds)
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        settings = settings_for(filled_up(photos, Path(name, "photos")))
        pipeline.train(Job(settings, Path(name, "run"), Command(())))
    verdict(f"Seconds added {seconds}", sum(seconds.values()), at_most=3)
