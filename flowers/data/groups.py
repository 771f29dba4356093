"""Keeps groups through a conversion, so that a later split or fold doesn't part them."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from flowers import tables
from flowers.data.samples import SPLITS
from flowers.data.selection import Selection
from flowers.data.split import line_up
from flowers.settings import SplitSettings

FILE = "groups.csv"
_HEADER = ("sample", "group")
_SAVED_HEADER = re.compile(rb'(?im)^(?:\xef\xbb\xbf)?[" ]*sample[" ]*([,;\t])[" ]*group\b')


def named(selection: Selection, settings: SplitSettings) -> Selection:
    """With `group` set on all related images, since a pattern or a file name may not survive."""
    entries = list(selection.entries)
    for unit in line_up(entries, selection.rows(*SPLITS).tolist(), settings):
        members = [entries[index] for index in unit.indices]
        names = [entry.sample.group for entry in members if entry.sample.group]
        if not names and len({entry.identity for entry in members}) > 1:
            names = [entry.content_hash for entry in members]
        for index in unit.indices if names else ():
            sample = replace(entries[index].sample, group=min(names))
            entries[index] = replace(entries[index], sample=sample)
    return replace(selection, entries=entries)


def write(path: Path, groups: Mapping[str, str | None]) -> None:
    """For a form that has no place for groups. Without any, no file is written."""
    if rows := [(sample, group) for sample, group in groups.items() if group]:
        tables.write(path, _HEADER, rows)


def read(path: Path) -> dict[str, str]:
    """By sample. Nothing, unless the file has those two columns, however they were saved."""
    header = _SAVED_HEADER.search(path.read_bytes()) if path.is_file() else None
    if header is None:
        return {}
    rows = csv.reader(io.StringIO(tables.read_text(path)), delimiter=header[1].decode())
    cells = ([tables.unescape(cell.strip()) for cell in row] for row in rows if len(row) > 1)
    return {sample.replace("\\", "/"): group for sample, group, *_ in cells if sample and group}
