"""The command that repeats a run."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

from flowers.config.overrides import as_typed
from flowers.config.search_path import SearchPath
from flowers.system import urls

_WHERE_AND_HOW_TO_LAUNCH = re.compile(r"\+*(hydra[./](?!searchpath=|mode=RUN)|sweep=)")


@dataclass(frozen=True)
class Command:
    overrides: tuple[str, ...]
    """In Hydra's grammar."""
    search_path: SearchPath = field(default_factory=SearchPath)
    has_arrays: bool = False
    """Whether the images were given in memory, so that only a call from Python can repeat it."""

    @classmethod
    def repeating(
        cls, overrides: Iterable[str], search_path: SearchPath, has_arrays: bool = False
    ) -> "Command":
        """The command that runs these settings again, by itself and into a new folder."""
        kept = (text for text in overrides if not _WHERE_AND_HOW_TO_LAUNCH.match(text))
        return cls(tuple(kept), search_path, has_arrays)

    def __str__(self) -> str:
        flags = self.search_path.flags()
        overrides = [urls.without_secrets(text) for text in self.overrides]
        if self.has_arrays:
            arguments = ", ".join(["arrays", *map(repr, (*flags, *overrides))])
            return f"flowers.train({arguments})"
        return shlex.join(["flowers", "train", *flags, *map(as_typed, overrides)])
