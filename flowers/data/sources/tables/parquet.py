"""Parquet files with the images inside, as Hugging Face's `datasets` writes them."""

import json
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from flowers.data.samples import Source, split_in
from flowers.data.sources.spool import ReadAgain, Spool
from flowers.data.sources.tables import reader, table
from flowers.data.sources.tables.table import Table
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import DataSettings
from flowers.system import extras

if TYPE_CHECKING:
    from pyarrow import DataType, Schema
    from pyarrow.parquet import ParquetFile

SUFFIX = ".parquet"
_MOST_BYTES_HELD, _LARGEST_GROUP_HELD = 64 << 20, 32 << 20
_READS_BEFORE_SPOOLING = 4
_ROWS_AT_ONCE = 16

Item = TypeVar("Item")
_Group = tuple[Path, str, int]
"""A file, its column of images, and the number of a row group."""


def read(root: Path, names: list[str], settings: DataSettings) -> Source:
    chosen = names if len(names) == 1 else [name for name in names if is_parquet(name)]
    if not chosen:
        raise FlowersError(f"Found no {SUFFIX} file in {root}. Check data.path, or try data=auto.")
    groups = _RowGroups()
    tables = [_table(root, name, groups, settings) for name in chosen]
    return reader.source_of("parquet", tables, root, settings)


def is_parquet(name: str) -> bool:
    return name.lower().endswith(SUFFIX)


@contextmanager
def _opened(path: Path) -> Iterator["ParquetFile"]:
    parquet = extras.load("pyarrow.parquet", "parquet", "Reading Parquet")
    try:
        # With a buffer, a large row group is read piece by piece.
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except FlowersError:
        raise
    except Exception as error:  # Arrow raises many kinds on damaged input.
        raise FlowersError(
            f"{path} is damaged, or isn't a Parquet file ({error}). Copy or write it again."
        ) from error


def _table(root: Path, name: str, groups: "_RowGroups", settings: DataSettings) -> Table:
    path = root / name
    with _opened(path) as file:
        schema = file.schema_arrow
        packed = [field.name for field in schema if _holds_images(field.type)]
        header = [field.name for field in schema if _is_plain(field.type)]
        key = _image_key(packed, header, settings, name)
        columns = file.read(header, use_threads=False).to_pydict()
        images: dict[int, ReadAgain] = {}
        if key in packed:
            columns[key], header = _file_names(file, key), [*header, key]
            column = f"{key}.bytes" if schema.field(key).type.num_fields else key
            for group in range(file.num_row_groups):
                for row in range(file.metadata.row_group(group).num_rows):
                    images[len(images)] = partial(groups.read, (path, column, group), row)
        cells = zip(*(map(table.as_cell, columns[heading]) for heading in header), strict=True)
        rows = dict(enumerate(map(list, cells)))
        class_names = _class_names(schema)
    split = split_in(name.removesuffix(SUFFIX))
    return Table(name, header, rows, header.index(key), path.parent, split, images, class_names)


def _holds_images(kind: "DataType") -> bool:
    return "binary" in str(kind) and not str(kind).startswith(("list", "large_list", "map"))


def _is_plain(kind: "DataType") -> bool:
    return not any(word in str(kind) for word in ("binary", "struct", "map", "extension", ": list"))


def _image_key(packed: list[str], plain: list[str], settings: DataSettings, origin: str) -> str:
    if len(packed) == 1 and not settings.image_key:
        return packed[0]
    header = [*packed, *plain] if settings.image_key else packed or plain
    column = table.image_column(header, settings, origin)
    if column is None:
        raise FlowersError(
            f"Can't tell which column of {origin} has the images. {table.listed(packed + plain)} "
            "Name it with data.image_key."
        )
    return header[column]


def _file_names(file: "ParquetFile", key: str) -> list[str | None]:
    if "path" not in [field.name for field in _fields(file.schema_arrow.field(key).type)]:
        return [None] * file.metadata.num_rows
    return file.read([f"{key}.path"], use_threads=False).flatten().column(0).to_pylist()


def _fields(kind: "DataType") -> list["DataType"]:
    return [kind.field(index) for index in range(kind.num_fields)]


def _class_names(schema: "Schema") -> dict[str, list[str]]:
    """By column, from each `ClassLabel` or list of those."""
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    found = {}
    for heading, feature in stored.get("info", {}).get("features", {}).items():
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            found[heading] = [str(name) for name in feature["names"]]
    return found


class _RowGroups:
    """Parquet can only be read a row group at a time, so the last few are held in memory.

    One that is too large for that, or that a shuffle keeps coming back to, is spooled.
    """

    def __init__(self) -> None:
        self._held: OrderedDict[_Group, list[bytes]] = OrderedDict()
        self._bytes_held = 0
        self._spooled: dict[_Group, list[ReadAgain]] = {}
        self._reads: Counter[_Group] = Counter()
        self._spool, self._lock = Spool(), threading.Lock()

    def read(self, group: _Group, row: int) -> bytes:
        with self._lock:
            if group not in self._held and group not in self._spooled:
                self._load(group)
            if group in self._held:
                self._held.move_to_end(group)
                content = self._held[group][row]
            else:
                content = self._spooled[group][row]()
        if not content:
            raise UnreadableImage("the row holds no image")
        return content

    def _load(self, group: _Group) -> None:
        path, column, number = group
        self._reads[group] += 1
        with _opened(path) as file:
            about = file.metadata.row_group(number)
            batches = file.iter_batches(_ROWS_AT_ONCE, [number], [column], use_threads=False)
            values = (value for batch in batches for value in batch.column(0).to_pylist())
            contents = (
                (value["bytes"] if isinstance(value, dict) else value) or b"" for value in values
            )
            is_large = about.total_byte_size > _LARGEST_GROUP_HELD
            if is_large or self._reads[group] > _READS_BEFORE_SPOOLING:
                kept = list(map(self._spool.keep, contents))
                self._spooled[group] = _all_rows(kept, about.num_rows)
            else:
                self._held[group] = _all_rows(list(contents), about.num_rows)
                self._bytes_held += sum(map(len, self._held[group]))
        while self._bytes_held > _MOST_BYTES_HELD and len(self._held) > 1:
            _, oldest = self._held.popitem(last=False)
            self._bytes_held -= sum(map(len, oldest))


def _all_rows(rows: list[Item], expected: int) -> list[Item]:
    if len(rows) != expected:
        raise ValueError("a row group is cut short")
    return rows
