"""`flowers train`: one run, or a sweep."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from omegaconf import DictConfig

from flowers import config, console

_ONLY_SHOWING = ("-h", "--help", "--hydra-help", "-c", "--cfg", "-i", "--info", "-sc")


def run(arguments: Sequence[str]) -> None:
    resumed = [text for text in arguments if text.startswith("resume=")]
    is_showing = any(text.partition("=")[0] in _ONLY_SHOWING for text in arguments)
    if is_showing or not (resumed or config.is_sweep(arguments)):
        config.run_with_hydra(arguments, _single_run)
        return

    from flowers.sweeps import sweep

    if resumed:
        folder = Path(resumed[-1].removeprefix("resume="))
        sweep.resume(folder, [text for text in arguments if text not in resumed])
    else:
        sweep.start(arguments)


def _single_run(composed: DictConfig) -> None:
    folder = config.job_folder()
    try:
        settings = config.settings_of(composed)

        from flowers import pipeline
        from flowers.results import summary

        job = pipeline.Job(settings, folder, config.command(config.job_overrides()))
        console.show(summary.describe(pipeline.train(job)))
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it, and it is empty if the run never began.
