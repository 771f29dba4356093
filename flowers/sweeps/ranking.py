"""Comparing the trials of a sweep. Only those with the same data and split are rivals."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from flowers import console, tables
from flowers.overrides import plain
from flowers.sweeps.trials import Trial

_ROWS_SHOWN = 25


class Ranking:
    def __init__(self, trials: Sequence[Trial]) -> None:
        scored = [trial for trial in trials if trial.error is None]
        self.ranked = sorted(scored, key=lambda trial: (-(trial.accuracy or 0), trial.loss))
        self.failed = [trial for trial in trials if trial.error is not None]
        self.are_rivals = len({trial.contest for trial in scored}) == 1
        keys = dict.fromkeys(key for trial in trials for key in _values(trial))
        self._varied = [
            key for key in keys if len({_values(trial).get(key) for trial in trials}) > 1
        ]

    @property
    def idle_settings(self) -> list[str]:
        """The settings of the split that the sweep varied to no effect."""
        return [key for key in self._varied if key.startswith("split.") and self._is_idle(key)]

    def _is_idle(self, key: str) -> bool:
        others = [other for other in self._varied if other != key]
        scores = defaultdict(list)
        for trial in self.ranked:
            scores[_cells(trial, others)].append((trial.accuracy, trial.split or trial.contest))
        repeated = [found for found in scores.values() if len(found) > 1]
        return bool(repeated) and all(len(set(found)) == 1 for found in repeated)

    def write(self, path: Path) -> None:
        ranks = {trial.name: rank for rank, trial in enumerate(self.ranked, 1) if self.are_rivals}
        header = (
            "rank",
            "trial",
            *self._varied,
            "validation_accuracy",
            "validation_loss",
            "status",
            "error",
        )
        rows = (
            (
                ranks.get(trial.name),
                trial.name,
                *(_values(trial).get(key) for key in self._varied),
                trial.accuracy,
                trial.loss,
                "failed" if trial.error else "ok",
                trial.error,
            )
            for trial in (*self.ranked, *self.failed)
        )
        tables.write(path, header, rows)

    def table(self) -> str:
        rows = [
            (trial.name, *_cells(trial, self._varied), f"{trial.accuracy:.1%}", f"{trial.loss:.4f}")
            for trial in self.ranked
        ]
        header = ("trial", *self._varied, "validation", "loss")
        rest = f"\n  ... sweep.csv has all {len(rows):,}." * (len(rows) > _ROWS_SHOWN)
        return console.table([header, *rows[:_ROWS_SHOWN]]) + rest

    def spread_table(self) -> str:
        """For each choice of the other settings, the mean and spread over splits.

        Different data sets keep their own rows, since a mean over those would say nothing.
        """
        keys = [key for key in self._varied if not key.startswith("split.")]
        effective = sorted(set(self._varied) - set(self.idle_settings))
        groups = defaultdict(list)
        # Trials that differ only in an idle setting are one trial, and would hide the spread.
        for trial in {_cells(trial, effective): trial for trial in self.ranked}.values():
            groups[_cells(trial, keys)].append(100 * (trial.accuracy or 0))
        rows = [
            (*cells, len(scores), *_spread(scores))
            for cells, scores in sorted(groups.items(), key=lambda item: -statistics.mean(item[1]))
        ]
        return console.table([(*keys, "trials", "mean validation", "std dev", "range"), *rows])


def _spread(scores: list[float]) -> tuple[str, str, str]:
    deviation = f"±{statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{statistics.mean(scores):.1f}%", deviation, f"{min(scores):.1f}% to {max(scores):.1f}%"


def _values(trial: Trial) -> dict[str, str]:
    pairs = (plain(override).partition("=") for override in trial.overrides)
    return {key.lstrip("+"): value for key, _, value in pairs}


def _cells(trial: Trial, keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(_rounded(_values(trial).get(key, "")) for key in keys)


def _rounded(value: str) -> str:
    try:
        return f"{float(value):.4g}" if "." in value else value
    except ValueError:
        return value
