"""A sweep from start to finish. Hydra chooses and launches the trials."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, chdir, suppress
from dataclasses import replace
from pathlib import Path

from flowers.config import composing
from flowers.config.overrides import SWEEP_FLAGS, merged, overrides_of, quote_typed
from flowers.engines import ray_connection
from flowers.errors import FlowersError
from flowers.sweeps import results
from flowers.sweeps.plan import SweepPlan, holds_sweep
from flowers.sweeps.shared_data import SharedData
from flowers.sweeps.trials import TrialRunner
from flowers.system import cache_folder, storage
from flowers.system.storage import user_path

_FOLDER_SETTING = "hydra.sweep.dir"


def start(arguments: Sequence[str]) -> None:
    of_folder = [text for text in arguments if text.startswith(f"{_FOLDER_SETTING}=")]
    others = [text for text in arguments if text not in of_folder]
    composed = composing.compose([quote_typed(text) for text in of_folder])
    folder = user_path(composed.hydra.sweep.dir).absolute()
    try:
        with _held(folder):
            _require_empty(folder)
            _run(SweepPlan(str(Path.cwd()), others), folder)
    finally:
        with suppress(OSError):
            folder.rmdir()  # It is empty if the sweep never began.


def resume(folder: Path, changes: Sequence[str]) -> None:
    """Run the sweep again.

    Finished trials answer from their records, so a seeded search retraces its steps and goes on
    as if it had never stopped.
    """
    plan = SweepPlan.read(folder)
    # Whether a comma in a path divides choices depends on the files that it names from there.
    working_folder = plan.working_folder if Path(plan.working_folder).is_dir() else Path.cwd()
    with _held(folder), chdir(working_folder):
        _run(replace(plan, arguments=merged(plan.arguments, changes)), folder)


def _held(folder: Path) -> AbstractContextManager[None]:
    return storage.exclusive(
        folder, f"Another sweep is writing to {folder}. Choose another folder."
    )


def _require_empty(folder: Path) -> None:
    if any(path.name != storage.LOCK for path in folder.iterdir()):
        hint = f"continue it with resume={folder}" if holds_sweep(folder) else "empty it"
        raise FlowersError(f"{folder} isn't empty. Choose another folder for the sweep, or {hint}.")


def _run(plan: SweepPlan, folder: Path) -> None:
    runner = TrialRunner(folder, plan, cache_folder.cache_root(), SharedData(folder))
    arguments = [text for text in plan.arguments if text not in SWEEP_FLAGS]
    if "hydra/launcher=ray" in arguments:
        arguments += _ray_overrides(arguments)
    arguments += overrides_of({_FOLDER_SETTING: folder})
    logging.getLogger("optuna.storages").setLevel(logging.WARNING)
    composing.run_with_hydra(["-m", *arguments], runner)
    plan.save(folder)
    results.finish(runner)


def _ray_overrides(arguments: list[str]) -> list[str]:
    """Connect before Hydra does, with Ray's reporting off, and ask for any GPUs."""
    values = {key: value for key, _, value in (text.partition("=") for text in arguments)}
    if "cluster" in values:
        raise FlowersError(
            "Trials would hold the CPUs that extraction needs. Run once with cluster=ADDRESS, "
            "then sweep with hydra/launcher=ray and RAY_ADDRESS."
        )
    address = values.get("hydra.launcher.ray.init.address", "").strip("'\"")
    has_gpus = ray_connection.connect(address).get("GPU", 0) > 0
    has_chosen = values.get("device") == "cpu" or any("num_gpus" in key for key in values)
    if has_gpus and not has_chosen:
        return ["+hydra.launcher.ray.remote.num_gpus=1"]
    return []
