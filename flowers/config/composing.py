"""From Hydra overrides to checked `Settings`."""

import dataclasses
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from string import Template

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf

from flowers.config.messages import explained_errors
from flowers.config.overrides import overrides_of, quote_typed
from flowers.config.search_path import SearchPath
from flowers.errors import FlowersError, explained_os_errors
from flowers.settings import FitSettings, Settings
from flowers.system import forks

_borrowing_hydra = forks.Lock()
_ONLY_SHIPPED = SearchPath()


def compose(overrides: Sequence[str], search_path: SearchPath = _ONLY_SHIPPED) -> DictConfig:
    """The configs with these overrides, outside a Hydra job."""
    with _fresh_hydra(), search_path.added_to_hydra(), explained_errors():
        hydra.initialize_config_dir(str(search_path.folders[0]), version_base="1.3")
        return hydra.compose(search_path.name, list(overrides), return_hydra_config=True)


@contextmanager
def _fresh_hydra() -> Iterator[None]:
    """Hydra has one state for the whole process, and the caller may be a Hydra application too."""
    with _borrowing_hydra:
        callers_hydra, callers_version = (
            GlobalHydra.instance().hydra,
            VersionBase.instance().getbase(),
        )
        GlobalHydra.instance().clear()
        try:
            yield
        finally:
            GlobalHydra.instance().hydra = callers_hydra
            VersionBase.instance().version_base = callers_version


def run_with_hydra(
    search_path: SearchPath, arguments: Sequence[str], job: Callable[[DictConfig], object]
) -> None:
    """Hydra's own command line, which calls `job` once, or once for each trial of a sweep."""
    quoted = [quote_typed(text, in_sweep="-m" in arguments) for text in arguments]
    # Tab completion is installed for the program's name.
    program = sys.argv[0] if sys.argv[0].endswith("train.py") else "flowers"
    sys.argv = [program, *_flags_last(quoted)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and leaves the wording to us.

    def guarded(config: DictConfig) -> object:
        # hydra.job.chdir is undone, so that relative paths count from where they were typed.
        started_in = Path(HydraConfig.get().runtime.cwd)
        try:
            with explained_os_errors(), chdir(started_in if started_in.is_dir() else Path.cwd()):
                return job(config)
        except FlowersError as error:
            raise _PastHydra from error

    try:
        with search_path.added_to_hydra(), explained_errors():
            hydra.main(str(search_path.folders[0]), search_path.name, version_base="1.3")(guarded)()
    except _PastHydra as carrier:
        raise FlowersError(str(carrier.__cause__)) from carrier


def is_completion(arguments: Sequence[str]) -> bool:
    return "-sc" in arguments or "--shell-completion" in arguments


def _flags_last(arguments: list[str]) -> list[str]:
    """Hydra's parser takes overrides only if no flag stands between them."""
    overrides = [text for text in arguments if re.match(r"~|[^-].*=", text)]
    return overrides + [text for text in arguments if text not in overrides]


def help_text(search_path: SearchPath, choices: Sequence[str]) -> str:
    """What Hydra's --help would print, in half the time, and with every value worked out."""
    composed = compose(choices, search_path)
    options = defaultdict(set)
    for folder in search_path.folders:
        for path in folder.glob("*/*.yaml"):
            options[path.parent.name].add(path.stem)
    groups = [f"{group}: {', '.join(sorted(options[group]))}\n" for group in sorted(options)]
    own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return Template(composed.hydra.help.template).safe_substitute(
        APP_CONFIG_GROUPS="".join(groups), CONFIG=OmegaConf.to_yaml(own, resolve=True)
    )


class _PastHydra(BaseException):
    """Carries a job's error past Hydra, which would add a message of its own."""


def settings_of(config: DictConfig) -> Settings:
    with explained_errors():
        own = {key: config[key] for key in config if key != "hydra"}
        # The model's file lends `train` some defaults, which aren't settings of their own.
        own["train"] = OmegaConf.to_container(config.train, resolve=True)
        own["model"] = OmegaConf.masked_copy(
            config.model, [key for key in config.model if not str(key).endswith("_defaults")]
        )
        schema = OmegaConf.structured(Settings)
        OmegaConf.set_readonly(schema, False)
        for group in dataclasses.fields(Settings):
            if dataclasses.is_dataclass(group.type):
                schema[group.name] = OmegaConf.structured(group.type)
                OmegaConf.set_readonly(schema[group.name], False)
        if config.train.get("head"):
            schema.train.head = OmegaConf.structured(FitSettings)
            OmegaConf.set_readonly(schema.train.head, False)
        return OmegaConf.to_object(OmegaConf.merge(schema, own))  # type: ignore[return-value]


def saved_settings(path: Path) -> Settings:
    """The settings in a run's config.yaml."""
    saved = yaml.safe_load(path.read_text(encoding="utf-8"))
    if head := saved["train"]["head"]:
        saved["train"]["head"] = FitSettings(**head)
    for group in dataclasses.fields(Settings):
        if isinstance(group.type, type) and dataclasses.is_dataclass(group.type):
            saved[group.name] = group.type(**saved[group.name])
    return Settings(**saved)


def data_settings(
    overrides: Sequence[str], keywords: Mapping[str, object] | None = None
) -> Settings:
    """For commands that read data and don't train: only `data` and `split` mean anything."""
    every = [*map(quote_typed, overrides), *overrides_of(keywords or {})]
    for override in every:
        if not re.match(r"data(\.(?!path=)|=)|split\.", override):
            raise FlowersError(
                f"Can't use {override} here. This takes data.* and split.* settings, as in "
                "data.labels=names.txt or split.seed=1."
            )
    return settings_of(compose(every))


def job_overrides() -> list[str]:
    """Those of Hydra's current job, without the ones that set Hydra itself."""
    return OmegaConf.to_container(HydraConfig.get().overrides.task)  # type: ignore[return-value]


def job_folder() -> Path:
    return Path(HydraConfig.get().runtime.output_dir)
