"""What every kind of table is read into, and which of its columns means what."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flowers.data.samples import Content
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console

# Headings in order of preference, in lower case and with letters only.
_HEADINGS = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img photo "
    "picture sample filepaths filenames paths images imageid id",
    "label": "label class classname labelname category target species labels classes classid "
    "tags tag cls",
    "split": "split partition",
    "origin": "subset set dataset",
    "is_valid": "isvalid isval isvalidation",
    "group": "group groupid",
}


@dataclass
class Table:
    origin: str
    """What messages call it."""
    header: list[str]
    rows: dict[int, list[str]]
    """By line number. Each has a cell for every heading."""
    image_column: int
    folder: Path = Path()
    """Where its paths count from."""
    split: str | None = None
    """That of all its rows, from the file's name."""
    images: Mapping[int, Callable[[], Content]] = field(default_factory=dict)
    """By line, the images that it holds itself. The image column then gives only their names."""
    class_names: Mapping[str, list[str]] = field(default_factory=dict)
    """By heading, the names that the file gives to that column's ids."""

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows.values()]

    def column_for(self, role: str) -> int | None:
        column = usual_column(self.header, role)
        if column is not None:
            require_unique(self.header, column, self.origin)
        return None if column == self.image_column else column

    def other_columns(self) -> list[int]:
        """Those that have some content and no role."""
        taken = {self.image_column, *map(self.column_for, _HEADINGS)}
        others = (column for column in range(len(self.header)) if column not in taken)
        return [column for column in others if any(self.cells(column))]


def usual_column(header: Sequence[str], role: str) -> int | None:
    headings = list(map(letters, header))
    return next(
        (headings.index(name) for name in _HEADINGS[role].split() if name in headings), None
    )


def find_column(header: Sequence[str], name: str) -> int | None:
    """By its exact heading, or else whatever the case, spaces and punctuation."""
    if name in header:
        return header.index(name)
    headings = list(map(letters, header))
    return headings.index(letters(name)) if letters(name) in headings else None


def named_column(header: Sequence[str], name: str, setting: str, origin: str) -> int:
    column = find_column(header, name)
    if column is None:
        raise FlowersError(
            f"{setting}: {origin} has no column {name!r}.{console.nearest(name, header)} "
            + listed(header)
        )
    if header.count(name) != 1:
        require_unique(header, column, origin)
    return column


def image_column(header: Sequence[str], settings: DataSettings, origin: str) -> int | None:
    if settings.image_key:
        return named_column(header, settings.image_key, "data.image_key", origin)
    column = usual_column(header, "path")
    if column is not None:
        require_unique(header, column, origin)
    return column


def require_unique(header: Sequence[str], column: int, origin: str) -> None:
    if list(map(letters, header)).count(letters(header[column])) > 1:
        raise FlowersError(f"{origin} has two columns headed {header[column]}. Rename one.")


def listed(header: Iterable[str]) -> str:
    return f"Its columns are {console.first_few(filter(None, header), 40)}."


def letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def as_cell(value: object) -> str:
    """Any value as a CSV file would have it. A list is written as JSON."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set):
        return json.dumps([as_cell(item) for item in value], ensure_ascii=False)
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return "" if value is None else str(value).strip()
