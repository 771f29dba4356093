"""What Optuna and Ray need before Hydra launches a sweep's trials."""

import logging
from importlib.metadata import version
from pathlib import Path

from flowers.config.launch import Launch
from flowers.engines import gpus, ray_connection
from flowers.errors import FlowersError
from flowers.system import console, framework


def has_trials_left(launch: Launch, finished: int) -> bool:
    """A sweep whose study isn't stored always runs, and its finished trials answer at once."""
    return not launch.storage or finished < (launch.trials or 0)


def prepare(launch: Launch, finished: int) -> list[str]:
    """Get ready to go on after so many finished trials. Returns overrides to add."""
    overrides = []
    if launch.is_search:
        overrides += _prepare_optuna(launch, finished)
    if launch.is_on_ray:
        overrides += _prepare_ray(launch)
    elif launch.device is None and gpus.is_listed():
        gpus.keep_compiled_code()
        framework.load_keras()  # Or a trial on the CPU would hide the GPUs from the later ones.
    return overrides


def _prepare_optuna(launch: Launch, finished: int) -> list[str]:
    logging.getLogger("optuna.storages").setLevel(logging.WARNING)
    if launch.parallel_trials > 1 and launch.is_sequential:
        console.warn(
            f"hydra.sweeper.n_jobs is {launch.parallel_trials}, but trials run one at a time. "
            "To run them at once, add hydra/launcher=ray."
        )
    if not launch.storage:
        return []
    if version("optuna").startswith("2.") and not version("sqlalchemy").startswith("1."):
        raise FlowersError(
            'This Optuna\'s storage needs SQLAlchemy 1.4. Run: pip install "sqlalchemy<2"'
        )
    database = Path(launch.storage.removeprefix("sqlite:///"))
    if launch.storage.startswith("sqlite:///") and not database.parent.is_dir():
        raise FlowersError(f"hydra.sweeper.storage: there is no folder {database.parent}. Make it.")
    if not finished:
        return []
    # The study knows the finished trials, so they can't be retraced. The rest get their own folder,
    # and another seed, or the first random draws would come again.
    overrides = [
        f"hydra.sweeper.n_trials={(launch.trials or 0) - finished}",
        f"hydra.sweep.subdir='after-{finished}/${{hydra.job.num}}'",
    ]
    if launch.sampler_seed is not None:
        overrides.append(f"hydra.sweeper.sampler.seed={launch.sampler_seed + finished}")
    return overrides


def _prepare_ray(launch: Launch) -> list[str]:
    """Connect before Hydra does, with Ray's reporting off, and ask for any GPUs."""
    if launch.cluster:
        raise FlowersError(
            "Trials would hold the CPUs that extraction needs. Run once with cluster=ADDRESS, "
            "then sweep with hydra/launcher=ray and RAY_ADDRESS."
        )
    has_gpus = ray_connection.connect(launch.ray_address).get("GPU", 0) > 0
    if has_gpus and launch.device != "cpu" and not launch.has_gpus_set:
        return ["+hydra.launcher.ray.remote.num_gpus=1"]
    return []
