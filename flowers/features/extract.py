"""From samples to features. Only what the cache lacks is decoded and computed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from flowers import cache_folder, console, storage
from flowers.data import views
from flowers.data.decode import decode
from flowers.data.samples import Content, Entry, Sample, Skipped, content_hash, hash_samples
from flowers.errors import UnreadableImage, changed_in_mid_run
from flowers.features.cache import FeatureCache, new_row, row_type
from flowers.features.engine import Engine, Row
from flowers.parallel import batched, ordered_map

_MOST_BYTES_IN_MEMORY = 512 << 20
_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Features:
    entries: list[Entry]
    """The readable images, then any views of them."""
    matrix: np.ndarray
    """Float16, a row for each entry. A large one is mapped from disk."""
    thumbnails: np.ndarray
    unreadable: list[Skipped]
    computed: int
    cached: int

    def are_greyscale(self) -> bool:
        return all((picture == picture[..., :1]).all() for picture in self.thumbnails)


def extract(
    samples: Sequence[Sample], engine: Engine, on_read: Callable[[], object] = lambda: None
) -> Features:
    """`on_read` is called once the files and the cache are read, before anything is computed."""
    entries, unreadable = hash_samples(samples)
    features = _extract(list(map(_held_to_its_hash, entries)), engine, on_read)
    return replace(features, unreadable=unreadable + features.unreadable)


def extract_again(entries: list[Entry], engine: Engine) -> Features:
    """For images that were readable before, so that each keeps its row."""
    features = _extract(entries, engine)
    if features.unreadable:
        raise changed_in_mid_run(features.unreadable[0].sample, features.unreadable[0].reason)
    return features


def with_views(features: Features, rows: np.ndarray, engine: Engine) -> Features:
    """The features, followed by those of a view for each of these rows.

    A row that comes again gets its next view. A view depends only on the image and its number.
    """
    seen: Counter[int] = Counter()
    added = []
    for row in rows:
        entry = features.entries[row]
        seed = f"{entry.content_hash} view {seen[row]} of version {views.VERSION}"
        seen[row] += 1
        sample = replace(entry.sample, view=views.View.drawn(seed))
        added.append(Entry(sample, content_hash(seed.encode())))
    joined = extract_again(features.entries + added, engine)
    computed = features.computed + joined.computed
    return replace(
        joined,
        unreadable=features.unreadable,
        computed=computed,
        cached=len(joined.entries) - computed,
    )


def _held_to_its_hash(entry: Entry) -> Entry:
    """A file that changes from now on is unreadable, or the cache would get wrong features."""

    def read() -> Content:
        content = entry.sample.read()
        if content_hash(content) != entry.content_hash:
            raise UnreadableImage("it changed while flowers was reading the data")
        return content

    return replace(entry, sample=replace(entry.sample, read=read))


def _extract(
    entries: list[Entry], engine: Engine, on_read: Callable[[], object] = lambda: None
) -> Features:
    missing = defaultdict(list)
    for index, entry in enumerate(entries):
        missing[entry.content_hash].append(index)
    rows = _allocate(len(entries), row_type(engine.backbone.identity.width))
    cache = FeatureCache(engine)

    def take_from_cache() -> None:
        for key, row in cache.find(missing):
            rows[missing.pop(key)] = row

    take_from_cache()
    on_read()
    failed: dict[int, str] = {}
    computed = 0
    if missing:
        # Parallel runs on the same images wait here, then find the first one's work in the cache.
        with cache_folder.locked(cache.folder / min(entry.content_hash for entry in entries)[:16]):
            take_from_cache()
            todo = [entries[indices[0]] for indices in missing.values()]
            for entry, outcome in _compute_and_store(todo, engine, cache):
                indices = missing[entry.content_hash]
                if isinstance(outcome, UnreadableImage):
                    failed.update(dict.fromkeys(indices, str(outcome)))
                else:
                    rows[indices] = outcome
                    computed += len(indices)

    unreadable = [Skipped(entries[index].sample.name, why) for index, why in failed.items()]
    kept = [index for index in range(len(entries)) if index not in failed]
    for place, index in enumerate(kept if failed else ()):
        rows[place] = rows[index]  # In place, since the rows may not fit in memory.
    entries = [
        replace(entries[index], pixel_hash=bytes(pixel_hash).hex())
        for index, pixel_hash in zip(kept, rows["pixel_hash"], strict=False)
    ]
    rows = rows[: len(kept)]
    return Features(
        entries,
        rows["features"],
        rows["thumbnail"],
        unreadable,
        computed,
        cached=len(kept) - computed,
    )


def compute(samples: Iterable[Sample], engine: Engine) -> Iterator[Row]:
    """A row for each sample, in order."""
    if engine.elsewhere:
        yield from engine.elsewhere(samples)
        return
    identity = engine.backbone.identity

    def prepare(sample: Sample) -> tuple[np.ndarray, np.ndarray] | UnreadableImage:
        try:
            pixels = decode(sample.content(), identity.size, sample.view)
        except UnreadableImage as error:
            return error.with_traceback(None)
        return pixels, new_row(pixels, identity.width)

    prepared = ordered_map(prepare, samples, chunk=4)
    for first in prepared:
        if not isinstance(first, UnreadableImage):
            break
        yield first
    else:
        return
    network = engine.start()

    def infer(
        batch: list[tuple[np.ndarray, np.ndarray] | UnreadableImage],
    ) -> list[Row]:
        if readable := [item for item in batch if not isinstance(item, UnreadableImage)]:
            outputs = network([pixels for pixels, _ in readable])
            for (_, row), features in zip(readable, outputs, strict=True):
                row["features"] = features.clip(-_LARGEST_HALF, _LARGEST_HALF)
        return [item if isinstance(item, UnreadableImage) else item[1] for item in batch]

    batches = batched(chain([first], prepared), engine.batch_size)
    yield from infer(next(batches))  # Alone, since an engine's first call sets things up.
    yield from chain.from_iterable(ordered_map(infer, batches, engine.threads))


def _compute_and_store(
    entries: list[Entry], engine: Engine, cache: FeatureCache
) -> Iterator[tuple[Entry, Row]]:
    outcomes = compute((entry.sample for entry in entries), engine)
    bar = console.progress("Features", outcomes, total=len(entries), unit=" images")
    try:
        for entry, outcome in zip(entries, bar, strict=True):
            if not isinstance(outcome, UnreadableImage):
                cache.add(entry.content_hash, outcome)
            yield entry, outcome
    finally:
        cache.flush()


def _allocate(number: int, kind: np.dtype) -> np.ndarray:
    if number * kind.itemsize <= _MOST_BYTES_IN_MEMORY:
        return np.zeros(number, kind)
    with cache_folder.scratch_file() as file:
        # Writing to a mapped page that a full disk can't hold would kill the process.
        storage.reserve(file, number * kind.itemsize)
        return np.memmap(file, kind, "r+", shape=number)
