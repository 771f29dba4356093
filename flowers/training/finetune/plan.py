"""checkpoint.json: the job that an unfinished fine-tuning run belongs to."""

import ast
import hashlib
import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

from flowers.config.command import Command
from flowers.config.overrides import quote_typed
from flowers.errors import FlowersError
from flowers.system import run_files, storage
from flowers.system.storage import JsonObject
from flowers.training.job import Role
from flowers.training.prepared import Prepared

_FORMAT_VERSION = 2


@dataclass(frozen=True)
class Plan:
    command: Command
    role: Role
    working_folder: str
    settings: JsonObject
    """As `Settings.flat` gives them."""
    data: str = ""
    """The `fingerprint` of the data."""

    @classmethod
    def find(cls, folder: Path) -> "Plan | None":
        path = folder / run_files.CHECKPOINT_PLAN
        try:
            stored = json.loads(path.read_bytes())
            version = stored.pop("format_version")
            if version > _FORMAT_VERSION:
                raise FlowersError(f"A later release began {folder}. Upgrade flowers.")
            if version == 1:
                command = _command_of_format_1(stored["command"])
            else:
                command = Command.repeating(**stored["command"])
            return cls(**{**stored, "command": command, "role": Role(stored["role"])})
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError, AttributeError, SyntaxError) as error:
            raise FlowersError(f"{path} is damaged. Start a new run.") from error

    @classmethod
    def to_resume(cls, folder: Path) -> "Plan":
        plan = cls.find(folder)
        if plan is None:
            raise FlowersError(
                f"resume: {folder} holds no unfinished fine-tuning run or sweep. Any other run "
                "needs no resuming: start it again, and it finds its features in the cache."
            )
        if plan.role is not Role.RUN:
            raise FlowersError(f"{folder} is part of a sweep. Give resume the sweep's folder.")
        return plan

    def overrides_to_repeat(self) -> tuple[str, ...]:
        if self.command.has_arrays:
            raise FlowersError(
                "That run was given its images from Python. Repeat that call, with resume=FOLDER."
            )
        return self.command.overrides

    def save(self, folder: Path) -> None:
        stored = {**asdict(self), "format_version": _FORMAT_VERSION}
        storage.write_json(folder / run_files.CHECKPOINT_PLAN, stored)


def fingerprint(data: Prepared) -> str:
    """A hash of the images, their labels and splits, and the pretrained backbone."""
    selection = data.selection
    # Format 1 had no version in the identity, and its backbones were those of version 1.
    identity = repr(data.engine.backbone.identity).replace(", version=1)", ")")
    text = f"({identity}, {selection.classes!r}, {selection.digest()!r})"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _command_of_format_1(text: str) -> Command:
    """That format has the command only as it was printed."""
    if text.startswith("flowers train"):
        return Command.repeating(map(quote_typed, shlex.split(text)[2:]))
    arguments = text.removeprefix("flowers.train(arrays").removeprefix(",").removesuffix(")")
    return Command.repeating(ast.literal_eval(f"[{arguments}]"), has_arrays=True)
