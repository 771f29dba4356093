"""A sweep from start to finish. Hydra chooses and launches the trials."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, chdir, suppress
from dataclasses import replace
from pathlib import Path

from flowers.config import composing
from flowers.config.launch import Launch
from flowers.config.overrides import SWEEP_FLAGS, merged, overrides_of
from flowers.config.search_path import SearchPath
from flowers.errors import FlowersError
from flowers.sweeps import launching, results
from flowers.sweeps.plan import SweepPlan, holds_sweep
from flowers.sweeps.shared_data import SharedData
from flowers.sweeps.trial_record import RECORD
from flowers.sweeps.trials import TrialRunner
from flowers.system import cache_folder, storage
from flowers.system.storage import user_path

_FOLDER_SETTING = "hydra.sweep.dir"


def start(search_path: SearchPath, arguments: Sequence[str]) -> None:
    folder = user_path(Launch.of(search_path, arguments).sweep_folder).absolute()
    others = [text for text in arguments if not text.startswith(f"{_FOLDER_SETTING}=")]
    try:
        with _held(folder):
            _require_empty(folder)
            _run(SweepPlan(str(Path.cwd()), [*search_path.flags(), *others]), folder)
    finally:
        with suppress(OSError):
            folder.rmdir()  # It is empty if the sweep never began.


def resume(folder: Path, changes: Sequence[str]) -> None:
    """Run the sweep again.

    Finished trials answer from their records, so a seeded search retraces its steps and goes on
    as if it had never stopped.
    """
    plan = SweepPlan.read(folder)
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
    search_path, arguments = SearchPath.take_from(plan.arguments)
    arguments = [text for text in arguments if text not in SWEEP_FLAGS]
    launch = Launch.of(search_path, arguments)
    cache = cache_folder.cache_root()
    runner = TrialRunner(folder, plan, search_path, launch, cache, SharedData(folder))
    finished = len(list(folder.rglob(RECORD)))
    if launching.has_trials_left(launch, finished):
        added = [*launching.prepare(launch, finished), *overrides_of({_FOLDER_SETTING: folder})]
        replaced = {text.partition("=")[0] for text in added}
        kept = [text for text in arguments if text.partition("=")[0] not in replaced]
        composing.run_with_hydra(search_path, ["-m", *kept, *added], runner)
    plan.save(folder)
    results.finish(runner)
