"""sweep.json: how a sweep was started, so that it can be resumed."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from flowers.errors import FlowersError
from flowers.system import storage

FORMAT_VERSION = 1
"""Of a sweep's folder, with its trials' records."""
_FILE = "sweep.json"


def holds_sweep(folder: Path) -> bool:
    return (folder / _FILE).is_file()


@dataclass(frozen=True)
class SweepPlan:
    working_folder: str
    """Where the relative paths in the arguments count from."""
    arguments: list[str]
    """As they were typed, with the flags of the search path."""

    @classmethod
    def read(cls, folder: Path) -> "SweepPlan":
        stored = json.loads((folder / _FILE).read_bytes())
        if stored.pop("format_version") > FORMAT_VERSION:
            raise FlowersError(f"A later release began {folder}. Upgrade flowers.")
        return cls(**stored)

    def save(self, folder: Path) -> None:
        storage.write_json(folder / _FILE, {"format_version": FORMAT_VERSION, **asdict(self)})
