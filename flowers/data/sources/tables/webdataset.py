"""WebDataset shards: tar files in which an image lies beside its label, as 1.jpg and 1.cls."""

import json
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from flowers.data.images import decode
from flowers.data.samples import Source, split_in
from flowers.data.sources import archive, files
from flowers.data.sources.spool import ReadAgain, Spool, in_place
from flowers.data.sources.tables import reader, table
from flowers.data.sources.tables.table import Table
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console

_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_MEMBERS_PROBED = 12
_LARGEST_LABEL_BYTES = 1 << 20
_LONGEST_CELL = 2000
_IMAGE = "(image)"


@dataclass
class _Record:
    """The members with one key, by what follows the key in their names."""

    images: dict[str, tuple[str, ReadAgain]] = field(default_factory=dict)
    cells: dict[str, str] = field(default_factory=dict)


def read(root: Path, names: list[str], settings: DataSettings) -> Source:
    chosen = names if len(names) == 1 else list(filter(is_tar, names))
    if not chosen:
        raise FlowersError(f"Found no .tar shard in {root}. Check data.path, or try data=auto.")
    spool = Spool()
    tables = [_table(root, name, spool, settings) for name in console.progress("Shards", chosen)]
    return reader.source_of("webdataset", tables, root, settings)


def is_tar(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_shard(path: Path, is_one_of_several: bool = False) -> bool:
    """Unlike an archive of class folders, whose photos may have notes beside them too."""
    with suppress(*archive.DAMAGE, OSError, ValueError), tarfile.open(path) as tar:
        members = [member.name for member in islice(tar, _MEMBERS_PROBED) if member.isfile()]
        keys = {_key_and_part(name)[0] for name in members if decode.has_image_suffix(name)}
        is_flat = not any("/" in key for key in keys)
        beside = {part for key, part in map(_key_and_part, members) if key in keys}
        has_notes = bool(beside & {"json", "txt", "label"})
        return "cls" in beside or (bool(keys) and is_flat and (has_notes or is_one_of_several))
    return False


def _key_and_part(name: str) -> tuple[str, str]:
    """The key runs to the first dot of the file's own name."""
    folder, slash, own = name.removeprefix("./").rpartition("/")
    stem, _, part = own.partition(".")
    return folder + slash + stem, part.lower()


def _table(root: Path, name: str, spool: Spool, settings: DataSettings) -> Table:
    try:
        records = [record for record in _records(root / name, spool) if record.images]
    except (*archive.DAMAGE, OSError, ValueError) as error:
        raise FlowersError(
            f"{root / name} is damaged ({error}). Copy or write that shard again, or move it away "
            "to go on without it."
        ) from error
    headings = list(dict.fromkeys(key for record in records for key in record.cells))
    rows, images = {}, {}
    for line, record in enumerate(records):
        file_name, images[line] = _image(record, settings.image_key, name)
        rows[line] = [file_name, *(record.cells.get(heading, "") for heading in headings)]
    return Table(name, [_IMAGE, *headings], rows, 0, root, split_in(name), images)


def _image(record: _Record, chosen: str | None, origin: str) -> tuple[str, ReadAgain]:
    """Of 1.jpg and 1.mask.png, the one with a bare suffix."""
    parts = list(record.images)
    fitting = [part for part in parts if (part == chosen if chosen else "." not in part)]
    fitting = fitting if chosen else fitting or parts
    if len(fitting) != 1:
        raise FlowersError(
            f"The images of a sample in {origin} end in {console.first_few(parts)}. "
            f"Choose one, as in data.image_key={parts[0]}"
        )
    return record.images[fitting[0]]


def _records(path: Path, spool: Spool) -> Iterator[_Record]:
    record, last_key = _Record(), None
    for name, size, read in _members(path, spool):
        key, part = _key_and_part(name)
        if key != last_key:
            yield record
            record, last_key = _Record(), key
        if decode.has_image_suffix(name):
            record.images[part] = name.removeprefix("./"), read
        elif size <= _LARGEST_LABEL_BYTES:
            record.cells |= _cells(part, read())
    yield record


def _members(path: Path, spool: Spool) -> Iterator[tuple[str, int, ReadAgain]]:
    """Name, size and reader. A compressed shard is spooled."""
    limit = archive.expansion_limit(path)
    with path.open("rb") as file, tarfile.open(fileobj=file) as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            if member.offset_data + member.size > limit:
                raise archive.expands_too_far(path)
            if not member.isreg() or any(map(files.is_clutter, Path(member.name).parts)):
                continue
            if tar.fileobj is file:
                yield member.name, member.size, in_place(path, member.offset_data, member.size)
                continue
            tar.fileobj.seek(member.offset_data)
            yield member.name, member.size, spool.keep(tar.fileobj.read(member.size))
        # Python takes a damaged header, or the end of the file, for the end of the archive.
        tar.fileobj.seek(tar.offset)
        if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short, or a header fails its checksum")


def _cells(part: str, content: bytes) -> dict[str, str]:
    """A pickle, which WebDataset also allows, is never opened."""
    if part.endswith("json"):
        value = json.loads(content)
        values = value if isinstance(value, dict) else {"label": value}
        cells = {
            key: table.as_cell(one) for key, one in values.items() if not isinstance(one, dict)
        }
    elif part.endswith(("cls", "txt", "label", "labels", "class")):
        cells = {part.removesuffix(".txt"): table.as_cell(content)}
    else:
        return {}
    return {key: cell for key, cell in cells.items() if len(cell) <= _LONGEST_CELL}
