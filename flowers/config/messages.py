"""Hydra's and OmegaConf's errors, reworded with their remedy."""

import dataclasses
import difflib
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from flowers.errors import FlowersError
from flowers.settings import DATA_KINDS, FitSettings, Settings

_SHORT_NAMES = {
    "lr": "learning_rate",
    "wd": "weight_decay",
    "bs": "batch_size",
    "val": "validation",
}


@contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        raise FlowersError(_missing_config(error)) from error
    except RecursionError as error:
        raise FlowersError(
            "A config file includes itself. If yours is called config.yaml, give it another name, "
            "so that `config` means the shipped one."
        ) from error
    except MissingMandatoryValue as error:
        raise FlowersError(f"The setting {error.full_key} is missing. Give it a value.") from error
    except OverrideParseException as error:
        raise FlowersError(
            f"Can't read {error.override!r}. Settings are written SETTING=VALUE, with no spaces "
            "around the sign. Put quotes around a value with spaces. See `flowers train --help`."
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        raise FlowersError(_explanation(error)) from error


def _missing_config(error: MissingConfigException) -> str:
    name = str(error.missing_cfg_file)
    if name.startswith("data/"):
        choice = name.removeprefix("data/")
        return (
            f"data must be one of {', '.join(DATA_KINDS)}. Received: {choice}. "
            f"For a path, use data.path={shlex.quote(choice)}"
        )
    group, _, choice = name.rpartition("/")
    if group.startswith("hydra/") and choice in ("optuna", "ray"):
        return f'The {choice} extra isn\'t installed. In the clone, run: pip install ".[{choice}]"'
    if not error.options:
        return (
            f"There is no config {name}.yaml. If it is in a folder of yours, add --config-dir DIR."
        )
    return f"{group} must be one of {', '.join(error.options)}. Received: {choice}."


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
    message = f"{first_line} {cause}".strip()
    return f"{key}: {message}" if key else message


def _unknown(key: str) -> str:
    if key == "experiment":
        return (
            "Can't use that experiment. Choose it as +experiment=NAME, add --config-dir DIR for "
            "DIR/experiment/NAME.yaml, and begin that file with the line `# @package _global_`."
        )
    if re.fullmatch(r"train\.(blocks|head)(\.\w+)?", key):
        heads = ", ".join(f"train.head.{field.name}" for field in dataclasses.fields(FitSettings))
        return f"Can't set {key}. Only train=finetune has train.blocks, {heads}."
    known = []
    for group in dataclasses.fields(Settings):
        if dataclasses.is_dataclass(group.type):
            known += [f"{group.name}.{field.name}" for field in dataclasses.fields(group.type)]
        else:
            known.append(group.name)
    typed = key.rpartition(".")[2]
    close = [name for name in known if name.endswith("." + _SHORT_NAMES.get(typed, typed))]
    close = close or difflib.get_close_matches(key, known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return f"There is no setting {key}.{hint} `flowers train --help` lists them all."
