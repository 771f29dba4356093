"""`flowers train`: a run or a sweep, new or resumed."""

import re
from collections.abc import Sequence
from contextlib import suppress

from omegaconf import DictConfig

from flowers import config, console
from flowers.overrides import is_sweep, train_command
from flowers.storage import user_path

_CHOICE = re.compile(r"(data|model|train)=\w+")
_ONLY_SHOWING = ("--hydra-help", "-c", "--cfg", "-i", "--info", "-sc")


def run(arguments: Sequence[str]) -> None:
    if "-h" in arguments or "--help" in arguments:
        console.show(config.help_text([text for text in arguments if _CHOICE.fullmatch(text)]))
        return
    resumed = [text for text in arguments if text.startswith("resume=")]
    is_showing = any(text.partition("=")[0] in _ONLY_SHOWING for text in arguments)
    if is_showing or not (resumed or is_sweep(arguments)):
        config.run_with_hydra(arguments, _single_run)
        return

    from flowers import api
    from flowers.results import summary
    from flowers.sweeps import sweep

    if not resumed:
        sweep.start(arguments)
        return
    folder = user_path(resumed[-1].removeprefix("resume=")).absolute()
    more = [text for text in arguments if text not in resumed]
    if sweep.holds_sweep(folder):
        sweep.resume(folder, more)
    else:
        console.show(summary.describe(api.train(None, *more, resume=folder)))


def _single_run(composed: DictConfig) -> None:
    folder = config.job_folder()
    try:
        settings = config.settings_of(composed)

        from flowers import pipeline
        from flowers.results import summary

        job = pipeline.Job(settings, folder, train_command(config.job_overrides()))
        console.show(summary.describe(pipeline.train(job)))
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it, and it is empty if the run never began.
