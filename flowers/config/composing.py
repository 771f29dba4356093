"""From Hydra overrides to checked `Settings`."""

import dataclasses
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from string import Template

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf

from flowers.config.messages import explained_errors
from flowers.config.overrides import is_sweep, overrides_of, quote_typed
from flowers.errors import FlowersError, explained_os_errors
from flowers.settings import FitSettings, Settings

_PACKAGE = Path(__file__).absolute().parents[1]
# Inside the package once installed, and beside it in a clone.
_CONFIGS = str((_PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent) / "conf")
_borrowing_hydra = threading.Lock()


def compose(overrides: Sequence[str]) -> DictConfig:
    """The shipped configs with these overrides, outside a Hydra job."""
    with _fresh_hydra(), explained_errors():
        hydra.initialize_config_dir(_CONFIGS, version_base="1.3")
        return hydra.compose("config", list(overrides), return_hydra_config=True)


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


def run_with_hydra(arguments: Sequence[str], job: Callable[[DictConfig], object]) -> None:
    """Hydra's own command line, which calls `job` once, or once for each trial of a sweep."""
    sys.argv = ["flowers train", *(quote_typed(text, is_sweep(arguments)) for text in arguments)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and leaves the wording to us.

    def guarded(config: DictConfig) -> object:
        try:
            with explained_os_errors():
                return job(config)
        except FlowersError as error:
            raise _PastHydra from error

    try:
        with explained_errors():
            hydra.main(_CONFIGS, "config", version_base="1.3")(guarded)()
    except _PastHydra as carrier:
        raise FlowersError(str(carrier.__cause__)) from carrier


def help_text(choices: Sequence[str]) -> str:
    """What Hydra's --help would print, in half the time, and with every value worked out."""
    composed = compose(choices)
    groups = []
    for folder in sorted({path.parent for path in Path(_CONFIGS).glob("*/*.yaml")}):
        options = sorted(path.stem for path in folder.glob("*.yaml"))
        groups.append(f"{folder.name}: {', '.join(options)}\n")
    own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return Template(composed.hydra.help.template).substitute(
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
    return OmegaConf.to_container(HydraConfig.get().overrides.task)  # type: ignore[return-value]


def job_folder() -> Path:
    return Path(HydraConfig.get().runtime.output_dir)
