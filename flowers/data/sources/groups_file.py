"""groups.csv, which keeps groups through a conversion to a form that has no place for them."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path

from flowers.system import csv_files

FILE = "groups.csv"
_HEADER = ("sample", "group")
_SAVED_HEADER = re.compile(rb'(?im)^(?:\xef\xbb\xbf)?[" ]*sample[" ]*([,;\t])[" ]*group\b')


def write(path: Path, groups: Mapping[str, str | None]) -> None:
    """`groups` is by sample. If no sample has one, no file is written."""
    if rows := [(sample, group) for sample, group in groups.items() if group]:
        csv_files.write(path, _HEADER, rows)


def read(path: Path) -> dict[str, str]:
    """The group of each sample. Empty, unless the file has those columns, however it was saved."""
    header = _SAVED_HEADER.search(path.read_bytes()) if path.is_file() else None
    if header is None:
        return {}
    rows = csv.reader(io.StringIO(csv_files.read_text(path)), delimiter=header[1].decode())
    cells = ([csv_files.unescape(cell.strip()) for cell in row] for row in rows if len(row) > 1)
    return {sample.replace("\\", "/"): group for sample, group, *_ in cells if sample and group}
