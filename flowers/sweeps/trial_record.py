"""trial.json: what a finished or failed trial leaves for the ranking."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from flowers.sweeps.plan import FORMAT_VERSION
from flowers.system import storage

RECORD = "trial.json"
_TIE_BREAK = 1e-7
_FIRST_RELEASES_FIGURE = "accuracy"


@dataclass(frozen=True)
class Costs:
    seconds: float
    """Of the trial, which is quicker if it finds its features in the cache."""
    ms_an_image: float | None
    """Of the backbone, with the whole device at work."""
    model_mb: float


@dataclass(frozen=True)
class Trial:
    name: str
    overrides: list[str]
    figure: float | None = None
    """On validation, or cross-validated without the test images."""
    loss: float | None = None
    figure_name: str = _FIRST_RELEASES_FIGURE
    data_hash: str = ""
    """The same for trials with the same settings for data and split, and the same images."""
    split_hash: str = ""
    """The same for trials with the same images in each split, whatever their settings."""
    error: str | None = None
    costs: Costs | None = None
    """Known in a sweep that may compare models."""

    @property
    def objective(self) -> float:
        """For a sampler, which sees one number: the figure, with ties going to the lower loss."""
        return 0.0 if self.figure is None else self.figure - _TIE_BREAK * (self.loss or 0)

    @classmethod
    def read(cls, folder: Path) -> "Trial":
        stored = json.loads((folder / RECORD).read_bytes())
        figure_name = stored.get("ranked_by", _FIRST_RELEASES_FIGURE)
        return cls(
            name=stored["name"],
            overrides=stored["overrides"],
            figure=stored[figure_name],
            loss=stored["loss"],
            figure_name=figure_name,
            data_hash=stored["contest"],
            split_hash=stored.get("split", ""),
            error=stored["error"],
            costs=Costs(**stored["costs"]) if stored.get("costs") else None,
        )

    def save(self, folder: Path) -> None:
        stored = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "overrides": self.overrides,
            "ranked_by": self.figure_name,
            self.figure_name: self.figure,
            "loss": self.loss,
            "contest": self.data_hash,
            "split": self.split_hash,
            "error": self.error,
            "costs": asdict(self.costs) if self.costs else None,
        }
        storage.write_json(folder / RECORD, stored)
