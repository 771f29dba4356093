"""The split that a table gives its rows: by name, or as fastai's is_valid."""

from collections.abc import Mapping

from flowers.data.samples import TRAIN, VALIDATION, split_in
from flowers.data.sources.tables.table import Table
from flowers.errors import FlowersError
from flowers.system import console

_FLAGS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "y", "t"), VALIDATION),
    **dict.fromkeys(("false", "0", "0.0", "no", "n", "f", ""), TRAIN),
}


def splits_of(table: Table) -> dict[int, str]:
    """By line."""
    for role in ("split", "origin"):
        cells = {line: cell for line, cell in _by_line(table, role).items() if cell}
        # A column such as `dataset` may name clinics or cameras instead.
        if cells and (role == "split" or any(map(split_in, cells.values()))):
            return _named(cells, table.origin)
    return _flagged(_by_line(table, "is_valid"), table.origin)


def _by_line(table: Table, role: str) -> dict[int, str]:
    column = table.column_for(role)
    return {} if column is None else {line: row[column] for line, row in table.rows.items()}


def _named(cells: Mapping[int, str], origin: str) -> dict[int, str]:
    splits = {}
    for line, cell in cells.items():
        split = split_in(cell)
        if split is None:
            raise FlowersError(
                f"{origin}, line {line}: the split {cell!r} isn't train, validation or test. "
                "Correct it, or rename that column if it means something else."
            )
        splits[line] = split
    return splits


def _flagged(cells: Mapping[int, str], origin: str) -> dict[int, str]:
    unknown = sorted({cell for cell in cells.values() if cell.lower() not in _FLAGS})
    splits = {line: _FLAGS.get(cell.lower(), TRAIN) for line, cell in cells.items()}
    held_out = list(splits.values()).count(VALIDATION)
    if unknown:
        problem = f"has {console.first_few(unknown, 3)}, which isn't true or false"
    elif len(splits) / 2 < held_out and held_out < len(splits):
        problem = "is true for most rows, so it may mean that they are sound, and not held out"
    else:
        return splits
    raise FlowersError(
        f"The is_valid column of {origin} {problem}. Write train or validation in a column headed "
        "split, or rename the column if it means something else."
    )
