"""What an unfinished fine-tuning run keeps in its folder, to go on from its last epoch."""

import shlex
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from flowers.config.composing import saved_settings
from flowers.errors import CantContinue
from flowers.system import console, run_files, storage
from flowers.training.finetune.plan import CheckpointPlan, fingerprint
from flowers.training.job import Job, Role
from flowers.training.prepared import Prepared

_SETUP_KEY = "arithmetic"


def as_it_began(job: Job) -> Job:
    """An interrupted run keeps the defaults that it began with, whatever they are by now."""
    plan, saved = CheckpointPlan.find(job.folder), job.folder / run_files.CONFIG
    # Commands are compared as printed, since that evens out the ways to quote a path.
    if plan and str(plan.command) == str(job.command) and saved.exists():
        return replace(job, settings=saved_settings(saved))
    return job


class Checkpoint:
    """A folder that holds one takes only the run that began it."""

    def __init__(self, job: Job) -> None:
        self._folder = job.folder.absolute()
        self._state_path = self._folder / run_files.CHECKPOINT_STATE
        self._is_needed = job.settings.train.blocks > 0
        settings = job.settings.flat()
        self._earlier = CheckpointPlan.find(job.folder)
        self._plan = self._earlier or CheckpointPlan(
            job.command, job.role, str(job.working_folder), settings
        )
        changes = []
        for name, now in settings.items():
            before = self._plan.settings.get(name, now)  # It may be newer than the plan.
            if before != now:
                changes.append(f"{name} was {before} and is now {now}")
        if changes:
            raise self._refusal(console.first_few(changes, 3))

    def matched(self, data: Prepared) -> Prepared:
        """The data as the run began with it. The first release sorted class 10 before 2."""
        if self._earlier is None or self._earlier.data == fingerprint(data):
            return data
        as_text = replace(data.selection, classes=sorted(data.selection.classes))
        data = replace(data, selection=as_text, starts={})
        if self._earlier.data != fingerprint(data):
            raise self._refusal("its images, labels, split or pretrained weights have changed")
        return data

    def begin(self, data: Prepared) -> None:
        if self._is_needed:
            if self._earlier is None:
                self._state_path.unlink(missing_ok=True)
            replace(self._plan, data=fingerprint(data)).save(self._folder)

    def how_to_resume(self) -> str:
        if self._plan.role is not Role.RUN:
            return "resume the sweep"
        if self._plan.command.has_arrays:
            return f"repeat the call with resume={str(self._folder)!r}"
        return shlex.join(["flowers", "train", f"resume={self._folder}"])

    def save(self, state: Mapping[str, Sequence[np.ndarray]], setup: str) -> None:
        """`state` has lists of arrays by name. `setup` names the device and the precision."""
        arrays = {_SETUP_KEY: np.array(setup)}
        for name, group in state.items():
            arrays.update({f"{name}/{index}": array for index, array in enumerate(group)})
        with storage.atomic(self._state_path) as partial:
            np.savez(partial, **arrays)  # type: ignore[arg-type]

    def load(self, setup: str) -> dict[str, list[np.ndarray]]:
        """The saved state, which is empty if no epoch was finished or the file is damaged."""
        if not self._state_path.exists():
            return {}
        state: dict[str, list[np.ndarray]] = {}
        try:
            with np.load(self._state_path) as stored:
                for key, array in stored.items():
                    state.setdefault(key.partition("/")[0], []).append(array)
        except (zipfile.BadZipFile, EOFError, ValueError):
            console.warn(f"{self._state_path} is damaged, so fine-tuning starts again.")
            return {}
        earlier_setup = str(state.pop(_SETUP_KEY)[0]).lstrip("0123456789 ")  # Format 1 has a count.
        if earlier_setup != setup:
            raise self._refusal(f"it ran on {earlier_setup}, and would now run on {setup}")
        return state

    def remove(self) -> None:
        if self._is_needed:
            (self._folder / run_files.CHECKPOINT_PLAN).unlink(missing_ok=True)
            self._state_path.unlink(missing_ok=True)

    def _refusal(self, change: str) -> CantContinue:
        return CantContinue(
            f"Can't continue the fine-tuning in {self._folder}: {change}. "
            "Undo that, or start a new run in another folder."
        )
