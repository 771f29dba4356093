"""A table in a text file or a workbook, as people save it: with or without a header or a title."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from flowers.data.images import decode
from flowers.data.sources.tables import table, workbook
from flowers.data.sources.tables.finder import Finder
from flowers.data.sources.tables.table import Table
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import csv_files

SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".xlsx")
_DELIMITERS = ("\t", ";", ",", "|", " ")  # A cell is likelier to hold a later one.
_LINES_ABOVE_HEADER = 20
_NUMBERS = re.compile(r"[-\d.\s]+")


@dataclass(frozen=True)
class _Start:
    """Where the rows begin, and how to read them."""

    line: int
    delimiter: str
    header: list[str]
    image_column: int


def read(path: Path, settings: DataSettings) -> Table:
    is_workbook = path.suffix.lower() == ".xlsx"
    text = workbook.as_text(path) if is_workbook else csv_files.read_text(path)
    lines = io.StringIO(text).readlines()
    top = [line[:10_000] for line in lines[: _LINES_ABOVE_HEADER + 1]]
    try:
        start = _by_header(top, path, settings) or _by_content(top, path, settings)
    except csv.Error as error:
        raise FlowersError(f"{path} isn't a table: {error}. Save it as CSV.") from error
    rows = dict(_rows(lines, start, path))
    return Table(str(path), start.header, rows, start.image_column, path.parent)


def _rows(lines: list[str], start: _Start, path: Path) -> Iterator[tuple[int, list[str]]]:
    width, line = len(start.header), start.line
    try:
        for line, cells in _divided(lines, start):
            if any(cells[width:]):
                raise csv.Error(f"it has more cells than the others. Quote any {start.delimiter!r}")
            cells = (cells + [""] * width)[:width]
            if cells != start.header and _has_content(cells, start):
                yield line, [csv_files.unescape(cell) for cell in cells]
    except csv.Error as error:
        raise FlowersError(f"{path}, line {line}: {error}.") from error


def _has_content(cells: list[str], start: _Start) -> bool:
    """A row with neither an image nor a label is a gap or a remark."""
    if cells[start.image_column]:
        return True
    label_column = table.usual_column(start.header, "label")
    return label_column is not None and bool(cells[label_column])


def _divided(lines: list[str], start: _Start) -> Iterator[tuple[int, list[str]]]:
    if start.delimiter == " ":
        for line, text in enumerate(lines[start.line :], start=start.line + 1):
            if not text.startswith("#"):
                yield line, _by_spaces(text, len(start.header), start.image_column)
        return
    reader = csv.reader(
        lines[start.line :], delimiter=start.delimiter, skipinitialspace=True, strict=True
    )
    for cells in reader:
        yield start.line + reader.line_num, [cell.strip() for cell in cells]


def _by_spaces(line: str, width: int, image_column: int) -> list[str]:
    """A path may have spaces up to its suffix, and so may the last cell."""
    *before, rest = line.strip().split(maxsplit=image_column) or [""]
    ends = (word.end() for word in re.finditer(r"\S+", rest) if _is_image_name(word[0]))
    end = next(ends, len(rest.split()[0]) if rest and width > image_column + 1 else len(rest))
    after = rest[end:].split(maxsplit=max(0, width - image_column - 2))
    return [cell.strip('"') for cell in (*before, rest[:end], *after)]


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_image_name(cell: str) -> bool:
    return decode.has_image_suffix(cell.strip('"'))


def _by_header(lines: list[str], path: Path, settings: DataSettings) -> _Start | None:
    """The line with a known heading for the images. One that also has labels comes first."""
    found = []
    for number, line in enumerate(lines):
        if any(map(_is_image_name, re.split(r"[,;|\s]", line))):
            break
        for delimiter in _DELIMITERS:
            header = _cells(line, delimiter)
            column = _heading(header, "path", [settings.image_key] if settings.image_key else [])
            if column is None:
                continue
            has_labels = _heading(header, "label", settings.label_keys) is not None
            below = _cells(lines[number + 1], delimiter) if number + 1 < len(lines) else []
            if delimiter != " " or has_labels or len(below) == len(header):
                rank = (not has_labels, delimiter == " ", len(header) == 1)
                found.append((rank, number, delimiter, header))
    if not found:
        return None
    _, number, delimiter, header = min(found, key=lambda candidate: candidate[0])
    column = table.image_column(header, settings, str(path))
    assert column is not None
    return _Start(number + 1, delimiter, header, column)


def _heading(header: list[str], role: str, chosen: list[str]) -> int | None:
    return table.find_column(header, chosen[0]) if chosen else table.usual_column(header, role)


def _by_content(lines: list[str], path: Path, settings: DataSettings) -> _Start:
    """The rows begin at the first that names an image. Unheaded columns count from 1."""
    finder = Finder(path.parent)
    for is_image in (_is_image_name, finder.has):
        for number, line in enumerate(lines):
            for delimiter in _DELIMITERS:
                cells = _cells(line, delimiter)
                if len(cells) > 1 or delimiter == " ":
                    column = next((i for i, cell in enumerate(cells) if is_image(cell)), None)
                    if column is not None:
                        start = _starting_at(lines, number, delimiter, column)
                        return _with_chosen_column(start, path, settings)
    first = next((line.strip() for line in lines if line.strip()), "")
    raise FlowersError(
        f"{path} has no column of images; it starts {first[:80]!r}. Head its columns path and "
        "label, or name them with data.image_key and data.label_key."
    )


def _starting_at(lines: list[str], number: int, delimiter: str, column: int) -> _Start:
    cells = _cells(lines[number], delimiter)
    while len(cells) > column + 1 and not cells[-1]:
        cells.pop()
    above = _cells(lines[number - 1], delimiter)[: len(cells) + 1] if number else []
    if len(list(filter(None, above))) == len(cells) > 1:
        return _Start(number, delimiter, _cells(lines[number - 1], delimiter), column)
    width = len(cells)
    if delimiter == " ":
        after = " ".join(cells[column + 1 :])
        # Words before the suffix belong to the path, unless they end at a whole path.
        is_label_first = column == 1 and not after and "/" not in cells[0]
        column = int(is_label_first or (column > 0 and cells[0].isdecimal()))
        width = column + 1 + (len(after.split()) if _NUMBERS.fullmatch(after) else bool(after))
    return _Start(number, delimiter, [str(place + 1) for place in range(width)], column)


def _with_chosen_column(start: _Start, path: Path, settings: DataSettings) -> _Start:
    if not settings.image_key:
        return start
    column = table.named_column(start.header, settings.image_key, "data.image_key", str(path))
    return _Start(start.line, start.delimiter, start.header, column)
