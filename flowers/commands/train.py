"""`flowers train`: one run, or a sweep."""

from collections.abc import Sequence
from contextlib import suppress

from omegaconf import DictConfig

from flowers import config, console


def run(arguments: Sequence[str]) -> None:
    config.run_with_hydra(arguments, _job)


def _job(composed: DictConfig) -> float | None:
    folder = config.job_folder()
    try:
        settings = config.settings_of(composed)

        from flowers import pipeline
        from flowers.results import summary

        finished = pipeline.train(
            pipeline.Job(
                settings,
                folder,
                config.command(config.job_overrides()),
                "trial" if config.is_trial() else "run",
            )
        )
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it, and it is empty if the run never began.
    console.show(summary.describe(finished))
    return finished.metrics.get("validation", {}).get("accuracy")
