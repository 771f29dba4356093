"""What an unfinished fine-tuning run keeps in its folder, to go on from its last epoch."""

import json
import shlex
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flowers import console, run_files, storage
from flowers.errors import CantContinue, FlowersError
from flowers.settings import Settings
from flowers.training.prepared import Prepared

_FORMAT_VERSION = 1
_PLAN, _STATE = run_files.CHECKPOINT_PLAN, run_files.CHECKPOINT_STATE


@dataclass(frozen=True)
class Plan:
    command: str
    role: str
    working_folder: str
    settings: dict[str, Any]
    data: str = ""
    """A hash of the images, their labels and splits, and the pretrained weights."""
    format_version: int = _FORMAT_VERSION

    @classmethod
    def find(cls, folder: Path) -> "Plan | None":
        try:
            stored = json.loads((folder / _PLAN).read_bytes())
            if stored["format_version"] > _FORMAT_VERSION:
                raise FlowersError(f"A later release began {folder}. Upgrade flowers.")
            return cls(**stored)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError) as error:
            raise FlowersError(f"{folder / _PLAN} is damaged. Start a new run.") from error

    @classmethod
    def to_resume(cls, folder: Path) -> "Plan":
        plan = cls.find(folder)
        if plan is None:
            raise FlowersError(
                f"resume: {folder} holds no unfinished fine-tuning run or sweep. Any other run "
                "needs no resuming: start it again, and it finds its features in the cache."
            )
        if plan.role != "run":
            raise FlowersError(f"{folder} is part of a sweep. Give resume the sweep's folder.")
        return plan


class Checkpoint:
    """A folder that holds one takes only the run that began it."""

    def __init__(self, folder: Path, command: str, role: str, settings: Settings) -> None:
        self.folder, self._is_needed = folder.absolute(), settings.train.blocks > 0
        self._earlier = Plan.find(folder)
        self._plan = self._earlier or Plan(command, role, str(Path.cwd()), settings.flat())
        changes = [
            f"{name} was {before} and is now {now}"
            for name, now in settings.flat().items()
            if (before := self._plan.settings.get(name, now)) != now
        ]
        if changes:
            raise self._refusal(console.some(changes, 3))

    def require_same(self, data: Prepared) -> None:
        if self._earlier and self._earlier.data != _fingerprint(data):
            raise self._refusal("its images, labels, split or pretrained weights have changed")

    def begin(self, data: Prepared) -> None:
        if self._is_needed:
            if self._earlier is None:
                (self.folder / _STATE).unlink(missing_ok=True)
            plan = replace(self._plan, data=_fingerprint(data))
            storage.write_text(self.folder / _PLAN, json.dumps(asdict(plan), indent=2) + "\n")

    def how_to_resume(self) -> str:
        if self._plan.role != "run":
            return "resume the sweep"
        if not self._plan.command.startswith("flowers train"):
            return f"repeat the call with resume={str(self.folder)!r}"
        return shlex.join(["flowers", "train", f"resume={self.folder}"])

    def save(self, state: Mapping[str, Sequence[np.ndarray]], arithmetic: str) -> None:
        arrays: dict[str, Any] = {
            f"{name}/{index}": array
            for name, group in state.items()
            for index, array in enumerate(group)
        }
        with storage.atomic(self.folder / _STATE) as partial:
            np.savez(partial, arithmetic=arithmetic, **arrays)

    def load(self, arithmetic: str) -> dict[str, list[np.ndarray]]:
        """Nothing, if no epoch was finished. A damaged file is as good as none."""
        state: dict[str, list[np.ndarray]] = {}
        if (self.folder / _STATE).exists():
            try:
                with np.load(self.folder / _STATE) as stored:
                    for key, array in stored.items():
                        state.setdefault(key.partition("/")[0], []).append(array)
            except (zipfile.BadZipFile, EOFError, ValueError):
                console.warn(f"{self.folder / _STATE} is damaged, so fine-tuning starts again.")
                return {}
            (before,) = map(str, state.pop("arithmetic"))
            if before != arithmetic:
                raise self._refusal(f"it ran on {before}, and would now run on {arithmetic}")
        return state

    def remove(self) -> None:
        for name in (_PLAN, _STATE) if self._is_needed else ():
            (self.folder / name).unlink(missing_ok=True)

    def _refusal(self, change: str) -> CantContinue:
        return CantContinue(
            f"Can't continue the fine-tuning in {self.folder}: {change}. "
            "Undo that, or start a new run in another folder."
        )


def _fingerprint(data: Prepared) -> str:
    selection = data.selection
    return storage.short_hash(data.engine.backbone.identity, selection.classes, selection.digest())
