"""`flowers train`: a run or a sweep, new or resumed."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from flowers.errors import FlowersError
from flowers.system import console
from flowers.system.storage import user_path

if TYPE_CHECKING:
    from omegaconf import DictConfig

    from flowers.config.search_path import SearchPath

PURPOSE = "Train a classifier. `flowers train --help` lists the settings."
_ONLY_SHOWING = ("--hydra-help", "-c", "--cfg", "-i", "--info")


def run(typed: Sequence[str]) -> None:
    from flowers.config import composing
    from flowers.config.search_path import SearchPath

    search_path, arguments = SearchPath.take_from(typed)
    arguments = ["hydra.mode=RUN" if text in ("-r", "--run") else text for text in arguments]
    resumed = [text for text in arguments if text.startswith("resume=")]
    single_run = partial(_single_run, search_path, arguments)
    if "-h" in arguments or "--help" in arguments:
        _show_help(search_path, [text for text in arguments if text not in resumed])
    elif composing.is_completion(arguments):
        _drop_command_from_completed_line()
        with suppress(FlowersError):  # The line may be unfinished.
            search_path, _ = SearchPath.take_from(os.environ["COMP_LINE"].split())
        composing.run_with_hydra(search_path, arguments, single_run)
    elif any(text.partition("=")[0] in _ONLY_SHOWING for text in arguments):
        if "-m" in arguments or "--multirun" in arguments:
            raise FlowersError("Hydra shows the config of one run. Leave -m out.")
        composing.run_with_hydra(search_path, arguments, single_run)
    elif resumed:
        folder = user_path(resumed[-1].removeprefix("resume=")).absolute()
        changes = [text for text in arguments if text not in resumed]
        _resume(folder, [*search_path.flags(), *changes])
    elif _is_sweep(search_path, arguments):
        from flowers.sweeps import sweep

        sweep.start(search_path, arguments)
    else:
        composing.run_with_hydra(search_path, arguments, single_run)


def _show_help(search_path: "SearchPath", arguments: list[str]) -> None:
    from flowers.config import composing
    from flowers.config.launch import part_sweeps

    fixed, _ = part_sweeps([text for text in arguments if re.match(r"[^-].*=", text)])
    console.show(composing.help_text(search_path, fixed))


def _is_sweep(search_path: "SearchPath", arguments: list[str]) -> bool:
    from flowers.config.launch import Launch
    from flowers.config.overrides import asks_for_sweep

    if asks_for_sweep(arguments):
        return True
    # Composing takes a tenth of a second, and only a user's own file can ask for a sweep.
    has_own_file = search_path.flags() or any(text.startswith("+") for text in arguments)
    return bool(has_own_file) and Launch.of(search_path, arguments).is_sweep_by_config


def _drop_command_from_completed_line() -> None:
    """Hydra takes all but the first word of the shell's line for overrides."""
    line = os.environ.get("COMP_LINE", "")
    os.environ["COMP_LINE"] = re.sub(r"^\s*\S*flowers\s+train\b", "flowers", line)


def _resume(folder: Path, changes: list[str]) -> None:
    from flowers import api
    from flowers.reports import summary
    from flowers.sweeps import sweep
    from flowers.sweeps.plan import holds_sweep

    if holds_sweep(folder):
        sweep.resume(folder, changes)
    else:
        console.show(summary.describe(api.train(None, *changes, resume=folder)))


def _single_run(search_path: "SearchPath", arguments: list[str], composed: "DictConfig") -> None:
    from flowers.config import composing
    from flowers.config.overrides import own_search_path

    folder = composing.job_folder()
    try:
        settings = composing.settings_of(composed)  # First, so that a mistake is told at once.

        from flowers import pipeline
        from flowers.config.command import Command
        from flowers.reports import summary
        from flowers.training.job import Job

        overrides = [*own_search_path(arguments), *composing.job_overrides()]
        job = Job(settings, folder, Command.repeating(overrides, search_path))
        console.show(summary.describe(pipeline.train(job)))
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it, and it is empty if the run never began.
