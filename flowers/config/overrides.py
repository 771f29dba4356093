"""Settings as people type them, SETTING=VALUE, to and from Hydra's grammar."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from hydra.core.override_parser.types import Quote, QuotedString

from flowers.errors import FlowersError
from flowers.system.storage import user_path

SWEEP_FLAGS = ("-m", "--multirun", "hydra.mode=MULTIRUN")
# Settings that hold what a user typed, which Hydra's grammar would reject or reinterpret.
_TEXT_SETTINGS = (
    *("data.path", "data.labels", "data.image_key", "data.label_key", "data.name_key"),
    *("model.weights", "split.reuse", "split.group_by", "hydra.run.dir", "hydra.sweep.dir"),
    *("data.label_pattern", "data.label_separator"),
)
_MAY_BE_LISTS = ("data.path", "data.label_key")
_NEVER_SWEPT = ("hydra.", "split.group_by", "data.label_pattern", "data.label_separator")
_QUOTED = r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\""
_LIST_ITEM = re.compile(rf"\s*({_QUOTED}|[^,\[\]]+)\s*")
_LIST = re.compile(rf"\[(?:{_QUOTED}|[^\[\]])+?\]")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")


def is_override(text: str) -> bool:
    return bool(re.match(r"[+~]*[\w.]+=|--config-", text)) and not os.path.lexists(text)


def quote_typed(argument: str, in_sweep: bool = False) -> str:
    """Make `data.path=Fleurs d'été (2024)` mean what it says."""
    key, equals, value = argument.partition("=")
    if not equals and not key.startswith(("-", "~")) and user_path(key).exists():
        meant = f"data.path={shlex.quote(key)}"
        raise FlowersError(f"Settings are written SETTING=VALUE. Did you mean {meant}?")
    if key.lstrip("+") not in _TEXT_SETTINGS or value == "null":
        return argument
    if key.startswith("hydra.") and value.startswith("~"):
        value = str(user_path(value))  # Hydra would make a folder called ~.
    if os.path.lexists(user_path(value)) and value:
        return f"{key}={_literal(value)}"
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return argument
    has_choices = in_sweep and not key.startswith(_NEVER_SWEPT)
    choices = _COMMA_OUTSIDE_BRACKETS.split(value) if has_choices else [value]
    return f"{key}=" + ",".join(_quoted_choice(key, choice) for choice in choices)


def _quoted_choice(key: str, text: str) -> str:
    if key.lstrip("+") not in _MAY_BE_LISTS or not _LIST.fullmatch(text):
        return _quoted(text)
    if key.endswith("path") and "," not in text and glob.glob(text):  # noqa: PTH207
        return _quoted(text)  # Such as [01], for the folders 0 and 1.
    items = (item.strip() for item in _LIST_ITEM.findall(text[1:-1]))
    quoted = (item if re.fullmatch(_QUOTED, item) else _literal(item) for item in items if item)
    return f"[{','.join(quoted)}]"


def overrides_of(settings: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    """`{"train": {"epochs": 5}}` as `train.epochs=5`."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from overrides_of(value, f"{prefix}{key}.")
        elif prefix + key in _MAY_BE_LISTS and isinstance(value, list | tuple):
            yield f"{prefix}{key}=[{','.join(_literal(str(item)) for item in value)}]"
        elif prefix + key in _TEXT_SETTINGS and value is not None:
            yield f"{prefix}{key}={_literal(str(value))}"
        elif value is None:
            yield f"{prefix}{key}=null"
        else:
            yield f"{prefix}{key}={list(value) if isinstance(value, tuple) else value}"


def asks_for_sweep(arguments: Sequence[str]) -> bool:
    """A config file may ask for one as well, which only composing it shows."""
    return any(text in SWEEP_FLAGS or text == "sweep=optuna" for text in arguments)


def own_search_path(arguments: Sequence[str]) -> list[str]:
    """The user's own override of hydra.searchpath, which a job's overrides leave out."""
    return [text for text in arguments if text.startswith("hydra.searchpath=")]


def as_typed(override: str) -> str:
    """The override as a person would type it, without quotes that `quote_typed` puts back."""
    key, _, value = override.partition("=")
    if key in _MAY_BE_LISTS and re.fullmatch(r"\[('[^'\"\\$,\[\]]+',?)+\]", value):
        return override.replace("'", "")
    is_simple = key in _TEXT_SETTINGS and re.fullmatch(r"'[^'\\$]+'", value)
    return f"{key}={value[1:-1]}" if is_simple and not _LIST.fullmatch(value[1:-1]) else override


def merged(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Where both have a setting, the later one counts."""
    by_key = {override.partition("=")[0]: override for override in (*earlier, *later)}
    return list(by_key.values())


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _literal(text: str) -> str:
    """The text quoted for Hydra's grammar, and safe from `${...}` interpolation."""
    return _quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", text))
