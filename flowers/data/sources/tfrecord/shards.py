"""Finding the shards among a folder's files, and reading and writing their records."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from flowers.data.sources import archive
from flowers.data.sources.spool import ReadAgain, Spool, in_place
from flowers.data.sources.tfrecord import example, framing
from flowers.errors import FlowersError
from flowers.system import console

_NUMBERED = re.compile(r"(.*?)(\d+)-of-(\d+)(.*)")
_SHARD_NAME = re.compile(r"(\.(tfrecords?|tfrec|records?)|\d-of-\d+)(\.(gz|zz|z|zlib))?$", re.I)


def is_shard(path: Path) -> bool:
    """By name as well as by content, so that a damaged shard is reported and not passed over."""
    if _SHARD_NAME.search(path.name):
        return True
    return path.is_file() and path.stat().st_size > 0 and bool(framing.compression_of(path))


def is_single_example(path: Path) -> bool:
    return path.suffix.lower() in example.SINGLE_SUFFIXES and not is_shard(path)


def select(root: Path, names: list[str]) -> list[str]:
    """Those of the files below `root` that hold records."""
    if len(names) == 1 and is_single_example(root / names[0]):
        return names
    if shards := [name for name in names if is_shard(root / name)]:
        return shards
    place = root / names[0] if len(names) == 1 else root
    raise FlowersError(
        f"Found no TFRecord shards in {place}. Check data.path, or try data=auto for other kinds."
    )


def records(path: Path) -> Iterator[bytes]:
    return iter([example.read_single(path)]) if is_single_example(path) else framing.records(path)


def write(
    contents: Iterable[bytes], total: int, prefix: Path, number: int, compression: str
) -> list[Path]:
    """Divide `total` records evenly, in order, among PREFIX-00000-of-0000N."""
    remaining = iter(contents)
    paths = [Path(f"{prefix}-{index:05}-of-{number:05}") for index in range(number)]
    for index, path in enumerate(paths):
        size = total // number + (index < total % number)
        framing.write(path, islice(remaining, size), compression)
    return paths


def missing(root: Path, names: list[str]) -> list[str]:
    """A warning for empty shards, and for each numbered series with gaps."""
    series: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        prefix, number, total, suffix = match.groups()
        series[prefix, total, suffix].add(int(number))
    empty = [name for name in names if not (root / name).stat().st_size]
    warnings = []
    if empty:
        warnings.append(f"These shards are empty files: {console.first_few(empty, 5)}")
    for (prefix, total, suffix), present in series.items():
        if len(present) < int(total) < 10**6:
            first = 1 if int(total) in present else 0
            absent = sorted(set(range(first, first + int(total))) - present)
            listed = (f"{prefix}{number:0{len(total)}}-of-{total}{suffix}" for number in absent)
            warnings.append(
                f"{len(absent)} of {int(total)} shards are missing: {console.first_few(listed, 5)}"
            )
    return warnings


def scan(path: Path, spool: Spool) -> Iterator[tuple[bytes, ReadAgain]]:
    """Each record, and a function that reads it again. Compressed ones are spooled for that."""
    is_plain = framing.compression_of(path) == "none"
    offset, limit = 0, archive.expansion_limit(path)
    for record in records(path):
        start = offset + framing.HEADER_BYTES
        offset = start + len(record) + framing.FOOTER_BYTES
        if offset > limit:
            raise archive.expands_too_far(path)
        yield record, in_place(path, start, len(record)) if is_plain else spool.keep(record)
