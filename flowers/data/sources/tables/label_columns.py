"""The labels in a table: one column of classes, ids or tags, or a 0/1 column for each class."""

import shlex
from dataclasses import dataclass, field

from flowers.data import labels, tags
from flowers.data.labelling import StoredLabel
from flowers.data.samples import split_in
from flowers.data.sources.tables.table import Table, listed, named_column
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console

_YES = frozenset(("1", "1.0", "1,0", "true", "yes", "y", "x"))
_NO = frozenset(("0", "0.0", "0,0", "false", "no", "n", ""))
_MINUS_ONE = frozenset(("-1", "-1.0"))
_ROBOFLOWS_UNLABELLED = "Unlabeled"
_FEWEST_ROWS_TO_COUNT = 4


@dataclass(frozen=True)
class Labels:
    by_row: list[StoredLabel]
    order: list[str] = field(default_factory=list)
    """Of the classes, if the table gives one."""
    advice: str = ""
    """Which setting to add, if no column is clearly the labels."""


def read(table: Table, settings: DataSettings) -> Labels:
    keys = settings.label_keys
    columns = [named_column(table.header, key, "data.label_key", table.origin) for key in keys]
    columns = columns or _usual_columns(table)
    if len(columns) > 1:
        return _from_flags(table, columns)
    if columns:
        return _from_column(table, columns[0])
    if _is_bare_list(table):
        folders = [cell.replace("\\", "/").split("/")[-2:-1] for cell in _paths(table)]
        names = [folder[0] if folder else None for folder in folders]
        if len(set(names)) > 1 and not all(split_in(name or "") for name in names):
            return Labels(list(names))
    return Labels([None] * len(table.rows), advice=_advice(table))


def _paths(table: Table) -> list[str]:
    return table.cells(table.image_column)


def _has_no_header(table: Table) -> bool:
    return table.header == [str(place + 1) for place in range(len(table.header))]


def _is_bare_list(table: Table) -> bool:
    """Then the folders in its paths are the classes."""
    return _has_no_header(table) and not _candidates(table)


def _candidates(table: Table) -> list[int]:
    """The columns with no role, but for any that merely numbers the rows."""

    def counts_rows(column: int) -> bool:
        cells = table.cells(column)
        is_distinct = len(set(cells)) == len(cells) >= _FEWEST_ROWS_TO_COUNT
        return is_distinct and all(cell.isdecimal() for cell in cells)

    return [column for column in table.other_columns() if not counts_rows(column)]


def _usual_columns(table: Table) -> list[int]:
    column = table.column_for("label")
    candidates = _candidates(table)
    flags = [column for column in candidates if _is_flags(table, column)]
    # Roboflow heads each column with its class, whatever that is called.
    if table.origin.endswith("_classes.csv"):
        every = [column for column in range(len(table.header)) if column != table.image_column]
        every = [column for column in every if _is_flags(table, column) and table.header[column]]
        if len(every) > 1:
            return every
    if column is not None:
        return [column]
    with_names = [column for column in candidates if table.header[column] in table.class_names]
    if len(with_names) == 1:
        return with_names
    if len(candidates) == 1:
        return candidates if _has_no_header(table) else []
    return flags if flags == candidates else []


def _is_flags(table: Table, column: int) -> bool:
    """With 1 and -1, the latter is no. Beside 0, it would be a third answer."""
    values = {cell.lower() for cell in table.cells(column)}
    return values <= _YES | _NO or values <= _YES | _MINUS_ONE


def _from_flags(table: Table, columns: list[int]) -> Labels:
    for column in columns:
        if not _is_flags(table, column):
            odd = sorted({cell for cell in table.cells(column) if cell.lower() not in _YES | _NO})
            raise FlowersError(
                f"data.label_key lists columns of 0 and 1, and {table.header[column]} in "
                f"{table.origin} has {console.first_few(odd, 5)}. Correct it, or leave it out."
            )
    # Without a header, the columns are ids from 0, which a labels file may name.
    names: list[int | str] = [table.header[column] for column in columns]
    if _has_no_header(table):
        names = list(range(len(columns)))
    by_row: list[StoredLabel] = []
    for row in table.rows.values():
        found = tuple(
            name for name, i in zip(names, columns, strict=True) if row[i].lower() in _YES
        )
        by_row.append(None if found == (_ROBOFLOWS_UNLABELLED,) else found)
    return Labels(by_row, [str(name) for name in names])


def _from_column(table: Table, column: int) -> Labels:
    cells, names = table.cells(column), table.class_names.get(table.header[column])
    lists = {cell: tags.from_list(cell) for cell in set(cells) - {""}}
    by_row: list[StoredLabel] = list(cells)
    if lists and None not in lists.values():
        by_row = [lists.get(cell) for cell in cells]
        if not names:
            by_row = _as_ids_if_flags(by_row)
    if not names:
        return Labels(by_row)
    return Labels([_named(label, names, table) for label in by_row], names)


def _as_ids_if_flags(lists: list[StoredLabel]) -> list[StoredLabel]:
    """Lists such as [0, 1, 1], all of one length, have a place for each class."""
    rows = [row for row in lists if isinstance(row, tuple)]
    lengths = set(map(len, rows))
    if len(lengths) > 1 or min(lengths) < 2 or not all(set(row) <= {"0", "1"} for row in rows):
        return lists
    return [
        tuple(i for i, flag in enumerate(row) if flag == "1") if isinstance(row, tuple) else None
        for row in lists
    ]


def _named(label: StoredLabel, names: list[str], table: Table) -> StoredLabel:
    if isinstance(label, tuple):
        return tuple(str(name) for item in label if (name := _named(item, names, table)))
    if label in (None, "", str(labels.UNLABELLED)):
        return None
    if not str(label).isdecimal() or int(str(label)) >= len(names):
        raise FlowersError(f"{table.origin} has no name for the label {label}. Write it again.")
    return names[int(str(label))]


def _advice(table: Table) -> str:
    candidates = _candidates(table)
    if not candidates:
        return ""
    flags = [table.header[column] for column in candidates if _is_flags(table, column)]
    others = [column for column in candidates if table.header[column] not in flags] or candidates
    # A column of classes has few distinct values, and more than one.
    likeliest = min(others, key=lambda i: len(set(table.cells(i))) - 1 or len(table.rows))
    text = (
        f"No column of {table.origin} is headed label. {listed(table.header)} Name the one with "
        f"the classes, as in {shlex.quote(f'data.label_key={table.header[likeliest]}')}"
    )
    if len(flags) > 1:
        several = shlex.quote(f"data.label_key=[{','.join(flags)}]")
        return f"{text}, or those of 0 and 1, as in {several}"
    return text
