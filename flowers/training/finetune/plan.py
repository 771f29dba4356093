"""checkpoint.json: the job that an unfinished fine-tuning run belongs to."""

import ast
import hashlib
import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

from flowers.config.command import Command
from flowers.config.overrides import quote_typed
from flowers.config.search_path import SearchPath
from flowers.errors import FlowersError
from flowers.system import run_files, storage
from flowers.system.storage import JsonObject
from flowers.training.job import Role
from flowers.training.prepared import Prepared

_FORMAT_VERSION = 2


@dataclass(frozen=True)
class CheckpointPlan:
    command: Command
    role: Role
    working_folder: str
    settings: JsonObject
    """As `Settings.flat` gives them."""
    data: str = ""
    """The `fingerprint` of the data."""

    @classmethod
    def find(cls, folder: Path) -> "CheckpointPlan | None":
        path = folder / run_files.CHECKPOINT_PLAN
        try:
            stored = json.loads(path.read_bytes())
            version = stored.pop("format_version")
            if version > _FORMAT_VERSION:
                raise FlowersError(f"A later release began {folder}. Upgrade flowers.")
            if version == 1:
                command = _command_of_format_1(stored["command"])
            else:
                command = _command_of(**stored["command"])
            return cls(**{**stored, "command": command, "role": Role(stored["role"])})
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError, AttributeError, SyntaxError) as error:
            raise FlowersError(f"{path} is damaged. Start a new run.") from error

    @classmethod
    def to_resume(cls, folder: Path) -> "CheckpointPlan":
        plan = cls.find(folder)
        if plan is None:
            raise FlowersError(
                f"resume: {folder} holds no unfinished fine-tuning run or sweep. Any other run "
                "needs no resuming: start it again, and it finds its features in the cache."
            )
        if plan.role is not Role.RUN:
            raise FlowersError(f"{folder} is part of a sweep. Give resume the sweep's folder.")
        return plan

    def arguments_to_repeat(self) -> list[str]:
        if self.command.has_arrays:
            raise FlowersError(
                "That run was given its images from Python. Repeat that call, with resume=FOLDER."
            )
        return [*self.command.search_path.flags(), *self.command.overrides]

    def save(self, folder: Path) -> None:
        stored = {**asdict(self), "format_version": _FORMAT_VERSION}
        storage.write_json(folder / run_files.CHECKPOINT_PLAN, stored)


def fingerprint(data: Prepared) -> str:
    """A hash of the images, their labels and splits, and the pretrained backbone."""
    selection = data.selection
    backbone = data.engine.backbone.identity
    # This exact text is what stored checkpoints were hashed from.
    later_version = f", version={backbone.version}" if backbone.version > 1 else ""
    identity = (
        f"Identity(name={backbone.name!r}, features={backbone.features!r}, "
        f"weights_sha256={backbone.weights_sha256!r}, size={backbone.size}, "
        f"width={backbone.width}{later_version})"
    )
    text = f"({identity}, {selection.classes!r}, {selection.digest()!r})"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _command_of(overrides: list[str], search_path: JsonObject, has_arrays: bool) -> Command:
    return Command(tuple(overrides), SearchPath(**search_path), has_arrays)


def _command_of_format_1(text: str) -> Command:
    """That format has the command only as it was printed."""
    if text.startswith("flowers train"):
        return Command.repeating(map(quote_typed, shlex.split(text)[2:]), SearchPath())
    arguments = text.removeprefix("flowers.train(arrays").removeprefix(",").removesuffix(")")
    return Command.repeating(ast.literal_eval(f"[{arguments}]"), SearchPath(), has_arrays=True)
