"""CSV files, written so that a spreadsheet shows every cell as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from flowers.errors import FlowersError
from flowers.system import storage

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(escape, row) for row in rows)


def create(path: Path) -> TextIO:
    # A file name need not be valid UTF-8.
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def write(path: Path, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    with storage.atomic(path) as partial, create(partial) as file:
        write_rows(file, [header])
        write_rows(file, rows)


def read(path: Path) -> list[dict[str, str]]:
    """A table that `write` wrote."""
    rows = csv.DictReader(io.StringIO(read_text(path)), restval="", restkey="")
    return [{key: unescape(cell) for key, cell in row.items() if key} for row in rows]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FlowersError(
            f'{path} isn\'t UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error
