"""The command that repeats a run."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from flowers.config.overrides import as_typed

_WHERE_AND_HOW_TO_LAUNCH = re.compile(r"\+*(hydra[./]|sweep=)")


@dataclass(frozen=True)
class Command:
    overrides: tuple[str, ...]
    """In Hydra's grammar."""
    has_arrays: bool = False
    """Whether the images were given in memory, so that only a call from Python can repeat it."""

    @classmethod
    def repeating(cls, overrides: Iterable[str], has_arrays: bool = False) -> "Command":
        """The command that runs these settings again, by itself and into a new folder."""
        kept = (text for text in overrides if not _WHERE_AND_HOW_TO_LAUNCH.match(text))
        return cls(tuple(kept), has_arrays)

    def __str__(self) -> str:
        if self.has_arrays:
            arguments = ", ".join(["arrays", *map(repr, self.overrides)])
            return f"flowers.train({arguments})"
        return shlex.join(["flowers", "train", *map(as_typed, self.overrides)])
