"""Everything that a finished training knows, for the writers of the run folder."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flowers.data.selection import Selection
from flowers.features.engine import Engine
from flowers.features.extract import Features
from flowers.results.run import FORMAT_VERSION
from flowers.settings import Settings
from flowers.training.bottleneck import Epoch
from flowers.training.head import Score


@dataclass(frozen=True)
class Scored:
    """Predictions for some of a selection's entries."""

    rows: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class Outcome:
    settings: Settings
    engine: Engine
    features: Features
    selection: Selection
    epoch: Epoch
    splits_to_score: tuple[str, ...]

    @cached_property
    def scored(self) -> dict[str, Scored]:
        scored = {}
        for split in self.splits_to_score:
            if len(rows := self.selection.rows(split)):
                probabilities = self.epoch.head.probabilities(self.features.matrix, rows)
                scored[split] = Scored(rows, self.selection.labels[rows], probabilities)
        return scored

    @cached_property
    def metrics(self) -> dict[str, Any]:
        engine = self.engine
        return {
            "format_version": FORMAT_VERSION,
            "classes": self.selection.classes,
            "counts": self.selection.counts(),
            **{
                split: asdict(Score.of(scored.probabilities, scored.labels))
                for split, scored in self.scored.items()
            },
            "epoch": self.epoch.number,
            "features": {"computed": self.features.computed, "cached": self.features.cached},
            "device": engine.device,
            "hardware": engine.hardware,
            "engine": engine.name,
            "precision": engine.precision,
            "backbone": asdict(engine.backbone.identity),
        }
