"""Several labels in one piece of text."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection

from flowers.errors import FlowersError
from flowers.system import console

_SEPARATORS = ("|", ";", ",", " ")
_LIST = re.compile(r"""\[\s*(['"].*['"]|\d[\d\s,]*)?\s*\]""", re.DOTALL)
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+""")


def split(text: str, separator: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(separator))))


def from_list(text: str) -> tuple[str, ...] | None:
    """The tags of a list as Python, NumPy or JSON prints it. None for any other text."""
    if not _LIST.fullmatch(text):
        return None
    items = _LIST_ITEM.findall(text)
    try:
        return tuple(item if item.isdecimal() else ast.literal_eval(item).strip() for item in items)
    except (SyntaxError, ValueError):
        return None


def undivided(texts: Collection[str]) -> FlowersError | None:
    """The error, if these distinct labels look like combinations of fewer tags."""
    for separator in _SEPARATORS:
        parts = {text: split(text, separator) for text in sorted(texts)}
        if _are_combinations(set(parts.values()), separator):
            examples = (repr(text) for text in parts if len(parts[text]) > 1)
            return FlowersError(
                f"Labels such as {console.first_few(examples, 3)} look like several labels in one. "
                f"If they are, add data.label_separator='{separator}'. If each is one class, add "
                "data.label_separator=''."
            )
    return None


def _are_combinations(labels: set[tuple[str, ...]], separator: str) -> bool:
    """`red rose` and `white rose` aren't: a name's words keep their order, and seldom recur."""
    compound = [parts for parts in labels if len(parts) > 1]
    lengths = defaultdict(set)
    for parts in labels:
        for part in parts:
            lengths[part].add(len(parts))
    # In thousands of names, one pair such as `dog house` and `house dog` means nothing.
    reordered = len(compound) - len({tuple(sorted(parts)) for parts in compound})
    if reordered > len(compound) / 10:
        return True
    if not any(len(found) > 1 for found in lengths.values()):
        return False
    of_whole_labels = [parts for parts in compound if all(1 in lengths[part] for part in parts)]
    is_list = separator != " " and 2 * len(of_whole_labels) >= len(compound)
    return is_list or (len(labels) > len(lengths) and len(compound) > 1)
