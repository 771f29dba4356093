"""Sharded TFRecord files of `tf.train.Example`, with any features. TensorFlow isn't needed."""

import itertools
import os
import random
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path

from flowers.data.sources import files
from flowers.data.sources.spool import Spool
from flowers.data.sources.tfrecord import example, framing
from flowers.data.sources.tfrecord import shards as shard_files
from flowers.data.sources.tfrecord.example import Example
from flowers.errors import FlowersError, explained_os_errors
from flowers.settings import require_at_least_one, require_choice
from flowers.system import console, storage
from flowers.system.storage import user_path


def write(
    path: str | os.PathLike[str],
    examples: Iterable[Mapping[str, object]],
    shards: int = 1,
    compression: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write PATH-00000-of-0000N, keeping the order, and return the paths.

    Each value is an int, float, bytes or str, or a list or array of one of those.
    """
    compression = (compression or "none").lower()
    require_choice("compression", compression, *framing.COMPRESSIONS)
    require_at_least_one(shards=shards)
    prefix = user_path(path)
    numbered = re.compile(rf"{re.escape(prefix.name)}-\d+-of-\d+")
    earlier = [path for path in prefix.parent.glob("*-of-*") if numbered.fullmatch(path.name)]
    if earlier and not overwrite:
        raise FlowersError(
            f"{earlier[0]} already exists. Choose another name, or pass overwrite=True."
        )
    with explained_os_errors():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=prefix.parent) as scratch:
            records: Iterable[bytes] = map(example.serialize, examples)
            if isinstance(examples, Sized):
                total = len(examples)
            else:  # Dividing them evenly takes their number.
                total = framing.write(Path(scratch, "all"), records)
                records = framing.records(Path(scratch, "all"))
            staged = shard_files.write(
                records, total, Path(scratch, prefix.name), shards, compression
            )
            for old in earlier:
                storage.remove(old)
            return [shard.rename(prefix.with_name(shard.name)) for shard in staged]


def read(
    pattern: str | os.PathLike[str], shuffle: bool = False, epochs: int | None = 1, seed: int = 0
) -> Iterator[Example]:
    """Each record as a dict of int64 arrays, float32 arrays and lists of bytes.

    `pattern` is a file, folder or glob. `epochs=None` goes on forever. Shuffling mixes all records
    of all shards, differently each epoch.
    """
    require_at_least_one(epochs=epochs)
    root, names = files.locate(os.fspath(pattern))
    names = shard_files.select(root, names)
    for warning in shard_files.missing(root, names):
        console.warn(warning)
    paths = [root / name for name in names]
    passes = _shuffled(paths, seed) if shuffle else _in_order(paths)
    return _parsed(itertools.islice(passes, epochs), f"A record of {pattern}")


def _in_order(paths: list[Path]) -> Iterator[Iterable[bytes]]:
    while True:
        yield (record for path in paths for record in shard_files.records(path))


def _shuffled(paths: list[Path], seed: int) -> Iterator[Iterable[bytes]]:
    spool, rng = Spool(), random.Random(seed)
    readers = [read_again for path in paths for _, read_again in shard_files.scan(path, spool)]
    while True:
        yield (read_again() for read_again in rng.sample(readers, len(readers)))


def _parsed(passes: Iterator[Iterable[bytes]], origin: str) -> Iterator[Example]:
    for records in passes:
        is_empty = True
        for record in records:
            is_empty = False
            yield example.parse(record, origin)
        if is_empty:
            return
