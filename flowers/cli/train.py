"""`flowers train`: a run or a sweep, new or resumed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from flowers.system import console
from flowers.system.storage import user_path

if TYPE_CHECKING:
    from omegaconf import DictConfig

PURPOSE = "Train a classifier. `flowers train --help` lists the settings."
_CHOICE = re.compile(r"(data|model|train)=\w+")
_ONLY_SHOWING = ("--hydra-help", "-c", "--cfg", "-i", "--info", "-sc")


def run(arguments: Sequence[str]) -> None:
    from flowers.config import composing
    from flowers.config.overrides import is_sweep

    resumed = [text for text in arguments if text.startswith("resume=")]
    is_only_showing = any(text.partition("=")[0] in _ONLY_SHOWING for text in arguments)
    if "-h" in arguments or "--help" in arguments:
        console.show(composing.help_text([text for text in arguments if _CHOICE.fullmatch(text)]))
    elif resumed and not is_only_showing:
        folder = user_path(resumed[-1].removeprefix("resume=")).absolute()
        _resume(folder, changes=[text for text in arguments if text not in resumed])
    elif is_sweep(arguments) and not is_only_showing:
        from flowers.sweeps import sweep

        sweep.start(arguments)
    else:
        composing.run_with_hydra(arguments, _single_run)


def _resume(folder: Path, changes: list[str]) -> None:
    from flowers import api
    from flowers.reports import summary
    from flowers.sweeps import sweep
    from flowers.sweeps.plan import holds_sweep

    if holds_sweep(folder):
        sweep.resume(folder, changes)
    else:
        console.show(summary.describe(api.train(None, *changes, resume=folder)))


def _single_run(composed: "DictConfig") -> None:
    from flowers.config import composing

    folder = composing.job_folder()
    try:
        settings = composing.settings_of(composed)  # First, so that a mistake is told at once.

        from flowers import pipeline
        from flowers.config.command import Command
        from flowers.reports import summary
        from flowers.training.job import Job

        job = Job(settings, folder, Command.repeating(composing.job_overrides()))
        console.show(summary.describe(pipeline.train(job)))
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it, and it is empty if the run never began.
