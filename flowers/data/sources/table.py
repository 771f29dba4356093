"""A table with a path column and a label column, as a spreadsheet saves it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from flowers.data import labels, spellings
from flowers.data.images import decode
from flowers.data.samples import Sample, Source
from flowers.data.sources import files, split_column
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console, csv_files
from flowers.system.storage import user_path

SUFFIXES = (".csv", ".tsv")
# Headings in order of preference, in lower case and with letters only.
_HEADINGS = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img photo "
    "picture sample filepaths filenames paths images imageid id",
    "label": "label class classname labelname category target species labels classes classid",
    "split": "split partition",
    "origin": "subset set dataset",
    "is_valid": "isvalid isval isvalidation",
    "group": "group groupid",
}
_LINES_ABOVE_HEADER = 20
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d*)(?:[.,]0+)?")

Cells = dict[str, str]


def read(path: Path, settings: DataSettings) -> Source:
    rows = dict(_rows(path, settings))
    source = Source("csv")
    names = _label_names({row.get("label", "") for row in rows.values()}, path, settings, source)
    splits = split_column.splits_of(rows, path, source)
    finder = _Finder(path.parent)
    for line, row in rows.items():
        name = row["path"].replace("\\", "/")
        read_image: Callable[[], bytes] = _no_path
        if "\0" in name:
            raise FlowersError(f"{path}, line {line}: the path has a NUL character. Correct it.")
        if name:
            image = finder.find(name)
            read_image = partial(decode.read_file, image)
            source.files.append(str(image))
        label, group = names.get(row.get("label", "")), row.get("group") or None
        source.samples.append(
            Sample(name or f"{path.name}#{line}", label, read_image, splits.get(line), group)
        )
    if not source.classes:
        spellings.take_classes_from_labels(source)
    return source


def _no_path() -> bytes:
    raise FileNotFoundError(0, "the row has no path")


def _rows(path: Path, settings: DataSettings) -> Iterator[tuple[int, Cells]]:
    """Line numbers and cells, by the role of their column."""
    lines = io.StringIO(csv_files.read_text(path)).readlines()
    start, delimiter, columns = _header(lines, path, settings)
    header = _cells(lines[start], delimiter)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            cells, line = [cell.strip() for cell in raw], start + 1 + reader.line_num
            if any(cells[len(header) :]):
                raise csv.Error(f"it has more cells than the header. Quote any {delimiter!r}")
            cells += [""] * (len(header) - len(cells))
            row = {role: csv_files.unescape(cells[index]) for role, index in columns.items()}
            if cells != header and (row["path"] or row.get("label")):
                yield line, row
    except csv.Error as error:
        raise FlowersError(f"{path}, line {start + 1 + reader.line_num}: {error}.") from error


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _header(
    lines: list[str], path: Path, settings: DataSettings
) -> tuple[int, str, dict[str, int]]:
    """The header's line, the delimiter, and the column of each role."""
    chosen = {"path": settings.image_key, "label": settings.label_key}
    candidates = [
        (number, delimiter, _columns(_cells(line, delimiter), chosen))
        for number, line in enumerate(lines[:_LINES_ABOVE_HEADER])
        for delimiter in ",;\t|"
    ]
    for needed in ({"path", "label"}, {"path"}):
        for number, delimiter, columns in candidates:
            if needed <= columns.keys() and (not settings.label_key or "label" in columns):
                _require_unique(_cells(lines[number], delimiter), columns, path)
                return number, delimiter, columns
    first = next((line.strip() for line in lines if line.strip()), "")
    raise FlowersError(
        f"{path} has no header with a path column and a label column; it starts {first[:80]!r}. "
        "Head them path and label, or name them with data.image_key and data.label_key."
    )


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _columns(cells: list[str], chosen: dict[str, str | None]) -> dict[str, int]:
    headings = [_letters(cell) for cell in cells]
    columns = {}
    for role, usual in _HEADINGS.items():
        names = [_letters(name)] if (name := chosen.get(role)) else usual.split()
        if found := next((name for name in names if name in headings), None):
            columns[role] = headings.index(found)
    return columns


def _require_unique(cells: list[str], columns: dict[str, int], path: Path) -> None:
    headings = Counter(map(_letters, cells))
    for index in columns.values():
        if headings[_letters(cells[index])] > 1:
            raise FlowersError(f"{path} has two columns headed {cells[index]}. Rename one.")


def _label_names(
    cells: set[str], path: Path, settings: DataSettings, source: Source
) -> dict[str, str]:
    """The class of each label cell. Whole numbers are ids, which a labels file may name."""
    numbers = {cell: _WHOLE_NUMBER.fullmatch(cell) for cell in cells - {""}}
    ids = {cell: int(match[1]) for cell, match in numbers.items() if match}
    if len(ids) < len(numbers) or not ids:
        return {cell: cell for cell in numbers}
    file = labels.find_file(settings.labels, path.parent, path.stem)
    names = labels.names_or_ids(source, ids.values(), lambda: labels.name_ids(ids.values(), file))
    if file is None and labels.UNLABELLED in ids.values():
        names = {labels.UNLABELLED: "-1", **names}  # In a table, -1 and 1 are usually two classes.
    source.classes = list(names.values())
    return {cell: names[number] for cell, number in ids.items() if number in names}


class _Finder:
    """Paths count from the table's folder. A bare name, even without its suffix, is looked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_name: dict[str, list[str]] | None = None

    def find(self, name: str) -> Path:
        path = self._folder / (user_path(name) if name.startswith("~/") else name)
        if "/" in name or path.exists():
            return path
        matches = self._index().get(name, [])
        if len(matches) > 1:
            raise FlowersError(
                f"{name} could be any of {console.first_few(matches)}. "
                "Write paths in the table, counting from its folder."
            )
        return self._folder / matches[0] if matches else path

    def _index(self) -> dict[str, list[str]]:
        if self._by_name is None:
            self._by_name = {}
            for name in filter(decode.has_image_suffix, files.walk(self._folder)):
                for key in (Path(name).name, Path(name).stem):
                    self._by_name.setdefault(key, []).append(name)
        return self._by_name
