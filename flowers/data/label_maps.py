"""Class names in JSON, or in the label maps of TensorFlow's Object Detection API."""

import json
import re
from pathlib import Path

from flowers.errors import FlowersError

_STARTS_LIKE_JSON = re.compile(r'\s*[\[{]\s*"')
_ITEM = re.compile(r"^\s*item\s*:?\s*\{(.*?)\}", re.DOTALL | re.MULTILINE)
_ID_FIELD = re.compile(r"\bid\s*:\s*(\d+)")
_NAME_FIELD = re.compile(r"""\b(display_name|name)\s*:\s*(["'])(.*?)\2""")
_WRAPPERS = ("id2label", "names", "classes", "class_names", "labels")


def parse(text: str, file: Path) -> dict[int, str] | list[str] | None:
    """Names by id, or in order. None if the text is in neither form."""
    if file.suffix.lower() == ".json" or _STARTS_LIKE_JSON.match(text):
        try:
            return _from_json(json.loads(text), file)
        except (ValueError, RecursionError) as error:
            raise FlowersError(f"{file} isn't valid JSON ({error}). Correct it.") from error
    items = _ITEM.findall(text)
    return _by_id([_from_item(item, file) for item in items], file) if items else None


def _from_json(content: object, file: Path) -> dict[int, str] | list[str]:
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return [name.strip() for name in content]
    if isinstance(content, dict):
        for key in _WRAPPERS:
            if isinstance(content.get(key), list | dict):
                return _from_json(content[key], file)
        pairs = content.items()
        if all(isinstance(number, int) for _, number in pairs):
            return _by_id([(number, name) for name, number in pairs], file)
        if all(number.isdecimal() and isinstance(name, str) for number, name in pairs):
            return _by_id([(int(number), name) for number, name in pairs], file)
    raise FlowersError(
        f'{file} doesn\'t name classes. Write ["daisy", ...], {{"0": "daisy", ...}} or '
        '{"daisy": 0, ...}.'
    )


def _from_item(item: str, file: Path) -> tuple[int, str]:
    number = _ID_FIELD.search(item)
    names = {field: name for field, _, name in _NAME_FIELD.findall(item)}
    if not (number and names):
        raise FlowersError(f"{file} has an item without an id or a name. Give each item both.")
    return int(number[1]), names.get("display_name") or names.get("name", "")


def _by_id(pairs: list[tuple[int, str]], file: Path) -> dict[int, str]:
    if len(dict(pairs)) < len(pairs):
        raise FlowersError(f"{file} gives an id twice. Keep one name for each id.")
    return {number: name.strip() for number, name in pairs if name.strip()}
