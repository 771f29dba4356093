"""The split that a table gives its rows: by name, or as fastai's is_valid."""

from collections.abc import Mapping
from pathlib import Path

from flowers.data.samples import TRAIN, VALIDATION, Source, split_in
from flowers.errors import FlowersError
from flowers.system import console

_FLAGS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "y", "t"), VALIDATION),
    **dict.fromkeys(("false", "0", "0.0", "no", "n", "f", ""), TRAIN),
}


def splits_of(rows: Mapping[int, Mapping[str, str]], path: Path, source: Source) -> dict[int, str]:
    """By line. `rows` has each line's cells, by the role of their column."""
    for role in ("split", "origin"):
        cells = {line: row[role] for line, row in rows.items() if row.get(role)}
        # A column such as `dataset` may name clinics or cameras instead.
        if cells and (role == "split" or any(map(split_in, cells.values()))):
            return _named(cells, path)
    flags = {line: row["is_valid"] for line, row in rows.items() if "is_valid" in row}
    return _flagged(flags, path, source)


def _named(cells: Mapping[int, str], path: Path) -> dict[int, str]:
    splits = {}
    for line, cell in cells.items():
        split = split_in(cell)
        if split is None:
            raise FlowersError(
                f"{path}, line {line}: the split {cell!r} isn't train, validation or test. "
                "Correct it, or rename that column if it means something else."
            )
        splits[line] = split
    return splits


def _flagged(cells: Mapping[int, str], path: Path, source: Source) -> dict[int, str]:
    unknown = sorted({cell for cell in cells.values() if cell.lower() not in _FLAGS})
    splits = {line: _FLAGS.get(cell.lower(), TRAIN) for line, cell in cells.items()}
    held_out = list(splits.values()).count(VALIDATION)
    if unknown:
        problem = f"has {console.first_few(unknown, 3)}, which isn't true or false"
    elif len(splits) / 2 < held_out and held_out < len(splits):
        problem = "is true for most rows, so it may mean that they are sound, and not held out"
    else:
        return splits
    source.label_error = FlowersError(
        f"The is_valid column of {path} {problem}. Write train or validation in a column headed "
        "split, or rename the column if it means something else."
    )
    return {}
