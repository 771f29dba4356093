"""From Hydra overrides to checked `Settings`."""

import dataclasses
import difflib
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from flowers.errors import FlowersError, explained_os_errors
from flowers.settings import FitSettings, Settings
from flowers.storage import user_path

SWEEP_FLAGS = ("-m", "--multirun", "hydra.mode=MULTIRUN")
_PACKAGE = Path(__file__).absolute().parent
# Inside the package once installed, and beside it in a clone.
_CONFIGS = str((_PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent) / "conf")
# Settings that hold what a user typed, which Hydra's grammar would reject or reinterpret.
_TEXT_SETTINGS = (
    *("data.path", "data.labels", "data.image_key", "data.label_key", "data.name_key"),
    *("model.weights", "split.reuse", "split.group_by", "hydra.run.dir", "hydra.sweep.dir"),
)


def compose(overrides: Sequence[str]) -> DictConfig:
    """The shipped configs with these overrides, outside a Hydra job."""
    outer = GlobalHydra.instance().hydra  # The caller may be a Hydra application itself.
    GlobalHydra.instance().clear()
    try:
        with explained_errors(), hydra.initialize_config_dir(_CONFIGS, version_base="1.3"):
            return hydra.compose("config", list(overrides), return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = outer


def run_with_hydra(arguments: Sequence[str], job: Callable[[DictConfig], Any]) -> None:
    """Hydra's own command line, which calls `job` once, or once for each trial of a sweep."""
    sys.argv = ["flowers train", *(quote_typed(text, is_sweep(arguments)) for text in arguments)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and leaves the wording to us.

    def guarded(config: DictConfig) -> Any:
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


class _PastHydra(BaseException):
    """Carries a job's error past Hydra, which would add a message of its own."""


def settings_of(config: DictConfig) -> Settings:
    with explained_errors():
        own = {key: config[key] for key in config if key != "hydra"}
        # The model's file lends `train` some defaults, which aren't settings of their own.
        own["train"] = OmegaConf.to_container(config.train, resolve=True)
        own["model"] = OmegaConf.masked_copy(
            config.model, [key for key in config.model if key != "head_defaults"]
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
    """From a run's config.yaml."""
    saved = yaml.safe_load(path.read_text(encoding="utf-8"))
    if head := saved["train"]["head"]:
        saved["train"]["head"] = FitSettings(**head)
    for group in dataclasses.fields(Settings):
        if isinstance(group.type, type) and dataclasses.is_dataclass(group.type):
            saved[group.name] = group.type(**saved[group.name])
    return Settings(**saved)


def data_settings(overrides: Sequence[str], keywords: Mapping[str, Any] | None = None) -> Settings:
    """For commands that read data and don't train: only `data` and `split` mean anything."""
    every = [*map(quote_typed, overrides), *overrides_of(keywords or {})]
    for override in every:
        if not re.match(r"data(\.(?!path=)|=)|split\.", override):
            raise FlowersError(
                f"Can't use {override} here. This takes data.* and split.* settings, as in "
                "data.labels=names.txt or split.seed=1."
            )
    return settings_of(compose(every))


def is_override(text: str) -> bool:
    return bool(re.match(r"[+~]*[\w.]+=", text)) and not os.path.lexists(text)


def quote_typed(argument: str, in_sweep: bool = False) -> str:
    """Make `data.path=Fleurs d'été (2024)` mean what it says."""
    key, equals, value = argument.partition("=")
    if not equals and not key.startswith(("-", "~")) and user_path(key).exists():
        raise FlowersError(f"Settings are written SETTING=VALUE. Did you mean data.path={key}?")
    if key.lstrip("+") not in _TEXT_SETTINGS or value == "null":
        return argument
    if key.startswith("hydra.") and value.startswith("~"):
        value = str(user_path(value))  # Hydra would make a folder called ~.
    if os.path.lexists(user_path(value)) and value:
        return f"{key}={_literal(value)}"
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return argument
    has_choices = in_sweep and not key.startswith(("hydra.", "split.group_by"))
    return f"{key}=" + ",".join(map(_quoted, value.split(",") if has_choices else [value]))


def overrides_of(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """`{"train": {"epochs": 5}}` as `train.epochs=5`."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from overrides_of(value, f"{prefix}{key}.")
        elif prefix + key in _TEXT_SETTINGS and value is not None:
            yield f"{prefix}{key}={_literal(str(value))}"
        else:
            listed = list(value) if isinstance(value, tuple) else value
            yield f"{prefix}{key}={'null' if value is None else listed}"


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _literal(text: str) -> str:
    """Quoted, and safe from `${...}` interpolation."""
    return _quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


@contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        if group.startswith("hydra/") and choice in ("optuna", "ray"):
            remedy = f'In the clone, run: pip install ".[{choice}]"'
            raise FlowersError(f"The {choice} extra isn't installed. {remedy}") from error
        if not error.options:
            raise FlowersError(f"There is no config {error.missing_cfg_file}.") from error
        hint = f" For a path, use data.path={choice}" if group == "data" else ""
        options = ", ".join(error.options)
        raise FlowersError(
            f"{group} must be one of {options}. Received: {choice}.{hint}"
        ) from error
    except OverrideParseException as error:
        raise FlowersError(
            f"Can't read {error.override!r}. Settings are written SETTING=VALUE, with no spaces "
            "around the sign; `flowers train --help` lists them."
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        raise FlowersError(_explanation(error)) from error


def _explanation(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    if match := re.match(r"Could not override '(.+?)'", first_line):
        return _unknown(match[1])
    if match := re.match(r"Ambiguous value for argument '(.+)'", first_line):
        return f"{match[1]} has several values. To try each of them, add -m."
    key = getattr(error, "full_key", None)
    if key and " not in " in first_line:
        return _unknown(key)
    cause = str(error.__cause__ or "").strip().partition("\n")[0]
    return " ".join(filter(None, (key and f"{key}:", first_line, cause)))


def _unknown(key: str) -> str:
    if re.fullmatch(r"train\.(blocks|head)(\.\w+)?", key):
        heads = ", ".join(f"train.head.{field.name}" for field in dataclasses.fields(FitSettings))
        return f"Can't set {key}. Only train=finetune has train.blocks, {heads}."
    known = []
    for group in dataclasses.fields(Settings):
        inner = dataclasses.fields(group.type) if dataclasses.is_dataclass(group.type) else ()
        known += [f"{group.name}.{field.name}" for field in inner] or [group.name]
    close = [name for name in known if name.endswith("." + key.rpartition(".")[2])]
    close = close or difflib.get_close_matches(key, known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return f"There is no setting {key}.{hint} `flowers train --help` lists them all."


def is_sweep(arguments: Sequence[str]) -> bool:
    return any(text in SWEEP_FLAGS or text == "sweep=optuna" for text in arguments)


def _of_the_run(overrides: Sequence[str]) -> list[str]:
    """Without those that only say where and how runs are launched."""
    return [text for text in overrides if not re.match(r"\+*(hydra[./]|sweep=)", text)]


def plain(override: str) -> str:
    """Without quotes that `quote_typed` would put back."""
    key, _, value = override.partition("=")
    is_simple = key in _TEXT_SETTINGS and re.fullmatch(r"'[^'\\$]+'", value)
    return f"{key}={value[1:-1]}" if is_simple else override


def merged(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Where both have a setting, the later one counts."""
    return list({text.partition("=")[0]: text for text in (*earlier, *later)}.values())


def command(overrides: Sequence[str]) -> str:
    """The shell command that runs these settings again, into a new folder."""
    return shlex.join(["flowers", "train", *map(plain, _of_the_run(overrides))])


def overrides_in(command: str) -> list[str]:
    if not command.startswith("flowers train"):
        raise FlowersError(
            "That run was given its images from Python. Repeat that call, with resume=FOLDER."
        )
    return list(map(quote_typed, shlex.split(command)[2:]))


def job_overrides() -> list[str]:
    return OmegaConf.to_container(HydraConfig.get().overrides.task)  # type: ignore[return-value]


def job_folder() -> Path:
    return Path(HydraConfig.get().runtime.output_dir)
