"""Comparing the trials of a sweep. Only those with the same data and split are ranked."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from flowers.config.overrides import as_typed
from flowers.sweeps.trial_record import Costs, Trial
from flowers.system import console, csv_files

_ROWS_SHOWN = 25


class Ranking:
    def __init__(self, trials: Sequence[Trial]) -> None:
        scored = [trial for trial in trials if trial.error is None]
        self.ranked = sorted(scored, key=lambda trial: (-(trial.figure or 0), trial.loss))
        self.failed = [trial for trial in trials if trial.error is not None]
        self.is_comparable = len({trial.data_hash for trial in scored}) == 1
        keys = dict.fromkeys(key for trial in trials for key in _values(trial))
        self._varied = [
            key for key in keys if len({_values(trial).get(key) for trial in trials}) > 1
        ]
        compares_models = any(key.startswith("model") for key in self._varied)
        self._costs = [cost.name for cost in fields(Costs)] if compares_models else []

    @property
    def idle_settings(self) -> list[str]:
        """The settings of the split that the sweep varied to no effect."""
        return [key for key in self._varied if key.startswith("split.") and self._is_idle(key)]

    def _is_idle(self, key: str) -> bool:
        others = [other for other in self._varied if other != key]
        scores = defaultdict(list)
        for trial in self.ranked:
            scores[_cells(trial, others)].append(
                (trial.figure, trial.split_hash or trial.data_hash)
            )
        repeated = [found for found in scores.values() if len(found) > 1]
        return bool(repeated) and all(len(set(found)) == 1 for found in repeated)

    def write(self, path: Path) -> None:
        ranks = {}
        if self.is_comparable:
            ranks = {trial.name: rank for rank, trial in enumerate(self.ranked, start=1)}
        header = (
            "rank",
            "trial",
            *self._varied,
            f"validation_{(self.ranked or self.failed)[0].figure_name}",
            "validation_loss",
            "status",
            "error",
            *self._costs,
        )
        rows = (
            (
                ranks.get(trial.name),
                trial.name,
                *(_values(trial).get(key) for key in self._varied),
                trial.figure,
                trial.loss,
                "failed" if trial.error else "ok",
                trial.error,
                *self._costs_of(trial),
            )
            for trial in (*self.ranked, *self.failed)
        )
        csv_files.write(path, header, rows)

    def table(self) -> str:
        rows = [
            (
                trial.name,
                *_cells(trial, self._varied),
                f"{trial.figure:.1%}",
                f"{trial.loss:.4f}",
                *self._costs_of(trial),
            )
            for trial in self.ranked
        ]
        header = (
            "trial",
            *self._varied,
            "validation",
            "loss",
            *(cost.replace("_", " ") for cost in self._costs),
        )
        text = console.columns([header, *rows[:_ROWS_SHOWN]])
        if len(rows) > _ROWS_SHOWN:
            text += f"\n  ... sweep.csv has all {len(rows):,}."
        return text

    def _costs_of(self, trial: Trial) -> list[object]:
        return [getattr(trial.costs, cost, None) or "" for cost in self._costs]

    def spread_table(self) -> str:
        """For each choice of the other settings, the mean and spread over splits.

        Different data sets keep their own rows, since a mean over those would say nothing.
        """
        keys = [key for key in self._varied if not key.startswith("split.")]
        effective = sorted(set(self._varied) - set(self.idle_settings))
        groups = defaultdict(list)
        # Trials that differ only in an idle setting are one trial, and would hide the spread.
        distinct = {_cells(trial, effective): trial for trial in self.ranked}
        for trial in distinct.values():
            groups[_cells(trial, keys)].append(100 * (trial.figure or 0))
        rows = [
            (*cells, len(scores), *_spread(scores))
            for cells, scores in sorted(groups.items(), key=lambda item: -statistics.mean(item[1]))
        ]
        return console.columns([(*keys, "trials", "mean validation", "std dev", "range"), *rows])


def _spread(scores: list[float]) -> tuple[str, str, str]:
    deviation = f"±{statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{statistics.mean(scores):.1f}%", deviation, f"{min(scores):.1f}% to {max(scores):.1f}%"


def _values(trial: Trial) -> dict[str, str]:
    pairs = (as_typed(override).partition("=") for override in trial.overrides)
    return {key.lstrip("+"): value for key, _, value in pairs}


def _cells(trial: Trial, keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(_rounded(_values(trial).get(key, "")) for key in keys)


def _rounded(value: str) -> str:
    try:
        return f"{float(value):.4g}" if "." in value else value
    except ValueError:
        return value
