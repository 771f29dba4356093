"""One request to train."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from flowers.config.command import Command
from flowers.settings import Settings


class Role(StrEnum):
    RUN = "run"
    """It stands by itself."""
    TRIAL = "trial"
    """One of a sweep's. It never sees the test images, and gets no audit, report or model file."""
    WINNER = "winner"
    """A sweep's best trial, trained again as a full run."""


@dataclass(frozen=True)
class Job:
    settings: Settings
    folder: Path
    command: Command
    role: Role = Role.RUN
    working_folder: Path = field(default_factory=Path.cwd)
    """Where the relative paths in the settings count from."""

    @property
    def located_settings(self) -> Settings:
        """The settings, with paths that hold from the current working folder."""
        is_elsewhere = self.working_folder != Path.cwd() and self.working_folder.is_dir()
        return self.settings.with_paths_in(self.working_folder) if is_elsewhere else self.settings
