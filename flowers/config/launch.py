"""How Hydra is to launch a command. Its arguments and its config files both have a say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import OmegaConf

from flowers.config import composing
from flowers.config.messages import explained_errors
from flowers.config.overrides import quote_typed
from flowers.config.search_path import SearchPath

# Those of Hydra itself, and those without a dot: choices of a group, `device` and `cluster`.
_MAY_MATTER = re.compile(r"[+~]*(hydra[./][^=]*|[\w/]+)=")
_NEVER_SET_DEVICE = ("seed", "dataset", "data", "model", "train")


def part_sweeps(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The overrides that have one value, in Hydra's grammar, and the keys of those with several."""
    with explained_errors():
        parsed = OverridesParser.create().parse_overrides(list(map(quote_typed, arguments)))
    fixed = [str(override.input_line) for override in parsed if not override.is_sweep_override()]
    return fixed, [override.key_or_group for override in parsed if override.is_sweep_override()]


@dataclass(frozen=True, kw_only=True)
class Launch:
    is_sweep_by_config: bool
    sweep_folder: str
    is_search: bool
    """Whether Optuna chooses the trials, so that each depends on the earlier ones."""
    trials: int | None
    parallel_trials: int
    sampler_seed: int | None
    storage: str | None
    """Where Optuna keeps its study, if anywhere."""
    is_sequential: bool
    is_on_ray: bool
    ray_address: str | None
    has_gpus_set: bool
    """Whether the number of GPUs for a trial on Ray is given."""
    device: str | None
    """None if the sweep may vary it."""
    cluster: str | None

    @classmethod
    def of(cls, search_path: SearchPath, arguments: Sequence[str]) -> "Launch":
        fixed, swept_keys = part_sweeps([text for text in arguments if _MAY_MATTER.match(text)])
        config = composing.compose(fixed, search_path)
        with explained_errors():
            value = partial(OmegaConf.select, config)
            launcher, sweeper = value("hydra.launcher._target_"), value("hydra.sweeper._target_")
            swept_keys += value("hydra.sweeper.params") or []
            # A swept config file, such as an experiment, may set the device too.
            may_vary_device = any(
                "." not in key and key not in _NEVER_SET_DEVICE for key in swept_keys
            )
            return cls(
                is_sweep_by_config=value("hydra.mode") == RunMode.MULTIRUN,
                sweep_folder=value("hydra.sweep.dir"),
                is_search="optuna" in sweeper,
                trials=value("hydra.sweeper.n_trials"),
                parallel_trials=value("hydra.sweeper.n_jobs") or 1,
                sampler_seed=value("hydra.sweeper.sampler.seed"),
                storage=value("hydra.sweeper.storage"),
                is_sequential=launcher.endswith("BasicLauncher"),
                is_on_ray=launcher.endswith("RayLauncher"),
                ray_address=value("hydra.launcher.ray.init.address"),
                has_gpus_set=value("hydra.launcher.ray.remote.num_gpus") is not None,
                device=None if may_vary_device else value("device"),
                cluster=value("cluster"),
            )
