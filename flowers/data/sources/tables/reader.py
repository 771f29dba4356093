"""From one table, or one for each split, to a source."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from flowers.data import labelling, labels
from flowers.data.images import decode
from flowers.data.labelling import StoredLabel
from flowers.data.samples import TAG_SEPARATOR, Content, Sample, Source
from flowers.data.sources.tables import label_columns, split_column
from flowers.data.sources.tables.finder import Finder
from flowers.data.sources.tables.table import Table, find_column
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console

_SHARE_WITH_SEVERAL_ROWS, _FEWEST_WITH_SEVERAL_ROWS = 0.1, 3
"""If fewer images than this have rows with different labels, those are mistakes and not tags."""


def source_of(
    kind: str, tables: Sequence[Table], root: Path | None, settings: DataSettings
) -> Source:
    """`root` is the folder that holds the tables, or None for one in memory."""
    source = Source(kind)
    for table in tables:
        source.samples += _samples(table, root if len(tables) > 1 else None, source)
    try:
        found = _labels(tables, settings)
    except FlowersError as error:
        source.label_error = error
        return source
    stored = [label for one in found for label in one.by_row]
    source.label_advice = next((one.advice for one in found if one.advice), "")
    order = [name for one in found for name in one.order]
    stored = list(labelling.divided(source, stored, settings.label_separator))
    stored = list(stored if order else labelling.with_ids(stored))
    if any(table.images for table in tables):
        _make_names_distinct(source, tables)
    else:
        stored = _with_rows_joined(source, stored, is_asked=bool(settings.label_separator))
    # A list or 0/1 columns can say "none of them". An empty cell can't, unless it is for tags.
    may_have_none = any(label == () for label in stored)
    if any(isinstance(label, tuple) for label in stored) and not may_have_none:
        stored = [None if label == "" else label for label in stored]
    name_ids = partial(_name_ids, tables[0], root, settings)
    labelling.attach(source, stored, name_ids, "", may_have_none, list(dict.fromkeys(order)))
    return source


def _labels(tables: Sequence[Table], settings: DataSettings) -> list[label_columns.Labels]:
    """Among several tables, that of the test set may lack the columns that the others have."""
    keys = settings.label_keys
    has_keys = [any(find_column(table.header, key) is not None for key in keys) for table in tables]
    return [
        label_columns.read(table, settings)
        if has_them or not any(has_keys)
        else label_columns.Labels([None] * len(table.rows))
        for table, has_them in zip(tables, has_keys, strict=True)
    ]


def _samples(table: Table, root: Path | None, source: Source) -> Iterator[Sample]:
    """Without their labels. With a `root`, names count from there."""
    try:
        splits = split_column.splits_of(table)
    except FlowersError as error:
        source.label_error, splits = error, {}
    finder, group_column = Finder(table.folder), table.column_for("group")
    for line, row in table.rows.items():
        name, split = row[table.image_column].replace("\\", "/"), splits.get(line, table.split)
        read: Callable[[], Content] = table.images.get(line, _no_path)
        if "\0" in name:
            raise FlowersError(
                f"{table.origin}, line {line}: the path has a NUL character. Correct it."
            )
        if name and line not in table.images:
            path = finder.find(name, split)
            read = partial(decode.read_file, path)
            source.files.append(str(path))
            if root and path.is_relative_to(root):
                name = path.relative_to(root).as_posix()
        group = None if group_column is None else row[group_column] or None
        yield Sample(name or f"{Path(table.origin).name}#{line}", None, read, split, group)


def _no_path() -> bytes:
    raise FileNotFoundError(0, "the row has no path")


def _make_names_distinct(source: Source, tables: Sequence[Table]) -> None:
    """Images that were packed from several folders may all be called 1.jpg."""
    uses = Counter(sample.name for sample in source.samples)
    places = (f"{table.origin}#{line}" for table in tables for line in table.rows)
    source.samples = [
        sample if uses[sample.name] == 1 else replace(sample, name=f"{place}/{sample.name}")
        for sample, place in zip(source.samples, places, strict=True)
    ]


def _with_rows_joined(
    source: Source, stored: list[StoredLabel], is_asked: bool
) -> list[StoredLabel]:
    """Where the table has a row for each label, one sample for each image, with all of them."""
    rows_of = defaultdict(list)
    for row, sample in enumerate(source.samples):
        rows_of[sample.name, sample.split].append(row)
    several = sum(len({stored[row] for row in rows} - {"", None}) > 1 for rows in rows_of.values())
    is_usual = several >= max(_FEWEST_WITH_SEVERAL_ROWS, _SHARE_WITH_SEVERAL_ROWS * len(rows_of))
    if not several:
        return stored
    if not (is_usual or is_asked):
        source.warnings.append(
            f"The table gives {console.count(several, 'image')} different labels in different "
            f"rows. If an image can have several, add data.label_separator='{TAG_SEPARATOR}'"
        )
        return stored
    source.samples = [source.samples[rows[0]] for rows in rows_of.values()]
    return [
        None
        if all(stored[row] is None for row in rows)
        else tuple(item for row in rows for item in labelling.items_of(stored[row]))
        for rows in rows_of.values()
    ]


def _name_ids(
    table: Table, root: Path | None, settings: DataSettings, ids: Collection[int]
) -> dict[int, str]:
    file = None
    if ids and (root or settings.labels):
        file = labels.find_file(settings.labels, root or Path(), Path(table.origin).stem)
    if file and not settings.labels and str(file) == table.origin:
        file = None  # The table itself is called labels.txt.
    names = labels.name_ids(ids, file)
    if file is None and labels.UNLABELLED in ids and table.split is None:
        return {labels.UNLABELLED: "-1", **names}  # In a table, -1 and 1 are usually two classes.
    return names
