"""Which of a folder's files are the tables that list its images."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from flowers.data import labels
from flowers.data.samples import Source, split_in
from flowers.data.sources import groups_file
from flowers.data.sources.tables import reader, text_file
from flowers.data.sources.tables.finder import Finder
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console

ROBOFLOWS_TABLE = "_classes.csv"
_IN_EACH_SPLIT = (ROBOFLOWS_TABLE, "metadata.csv")
_MOST_PROBED, _ROWS_PROBED = 20, 20


def read(root: Path, names: list[str], settings: DataSettings) -> Source:
    chosen = names if all(map(is_table, names)) or len(names) == 1 else find(root, names, settings)
    chosen = chosen or _at_the_top(names)
    splits = [split_in(name) for name in chosen]
    is_one_for_each_split = all(splits) and len(set(splits)) == len(splits)
    if not chosen or (len(chosen) > 1 and not is_one_for_each_split):
        raise FlowersError(
            f"data.path must name one table, or a list such as [a.csv,b.csv]. Found in {root}: "
            f"{console.first_few(chosen) or 'none'}."
        )
    tables = [text_file.read(root / name, settings) for name in chosen]
    if len(tables) > 1:
        tables = [replace(table, split=split) for table, split in zip(tables, splits, strict=True)]
    source = reader.source_of("csv", tables, root, settings)
    if len(names) > 1:
        source.notes.insert(0, f"The images are those listed in {console.first_few(chosen)}.")
    return source


def is_table(name: str) -> bool:
    return name.lower().endswith(text_file.SUFFIXES)


def find(root: Path, names: list[str], settings: DataSettings) -> list[str]:
    """The tables in a folder for each split, or else at the top, that list images."""
    for usual in _IN_EACH_SPLIT:
        found = [name for name in names if name.count("/") <= 1 and Path(name).name == usual]
        if found and _lists_images(root / found[0], settings):
            return found
    candidates = _at_the_top(names)
    if len(candidates) > _MOST_PROBED:  # Such as a caption for each image.
        candidates = [name for name in candidates if not name.lower().endswith(".txt")]
    return [name for name in candidates[:_MOST_PROBED] if _lists_images(root / name, settings)]


def _at_the_top(names: list[str]) -> list[str]:
    tables = [name for name in names if "/" not in name and is_table(name)]
    return [
        name
        for name in tables
        if name != groups_file.FILE
        and not name.lower().startswith(("readme", "licen"))
        and not any(word in name.lower() for word in ("submission", "prediction"))
        and (name not in labels.file_names("") or len(tables) == 1)
    ]


def _lists_images(path: Path, settings: DataSettings) -> bool:
    with suppress(FlowersError):
        table, finder = text_file.read(path, settings), Finder(path.parent)
        names = islice(filter(None, table.cells(table.image_column)), _ROWS_PROBED)
        return any(map(finder.has, names))
    return path.suffix.lower() == ".xlsx"  # Reading it then says what is wrong, or what to install.
