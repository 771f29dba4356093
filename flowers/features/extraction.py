"""From samples to features. Only what the cache lacks is decoded and computed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flowers.data.images import views
from flowers.data.samples import Content, Entry, Sample, Skipped, content_hash, hash_samples
from flowers.engines.computing import compute
from flowers.engines.engine import Engine
from flowers.engines.rows import FeatureRow, row_type
from flowers.errors import UnreadableImage, changed_in_mid_run
from flowers.features.cache import FeatureCache
from flowers.system import cache_folder, console, storage

_MOST_BYTES_IN_MEMORY = 512 << 20


@dataclass(frozen=True)
class Features:
    entries: list[Entry]
    """The readable images, then any views of them."""
    matrix: np.ndarray
    """Float16 (entries, width). A large one is mapped from disk."""
    thumbnails: np.ndarray
    """Uint8 (entries, 32, 32, 3)."""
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


def with_views(
    features: Features, rows: np.ndarray, engine: Engine, changes: Collection[str]
) -> Features:
    """The features, followed by those of a view for each of these rows.

    A row that comes again gets its next view. A view depends only on the image and its number.
    """
    views_of: Counter[int] = Counter()
    added = []
    for row in rows:
        entry = features.entries[row]
        seed = f"{entry.content_hash} view {views_of[row]} of version {views.VERSION}"
        views_of[row] += 1
        added.append(viewed(entry, views.View.random(seed, changes)))
    joined = extract_again(features.entries + added, engine)
    computed = features.computed + joined.computed
    return replace(
        joined,
        unreadable=features.unreadable,
        computed=computed,
        cached=len(joined.entries) - computed,
    )


def viewed(entry: Entry, view: views.View) -> Entry:
    """The image in that view, with a hash of its own by which its features are cached."""
    key = content_hash(f"{entry.content_hash} {view}".encode())
    return Entry(replace(entry.sample, view=view), key)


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
    rows = _allocate(len(entries), row_type(engine.backbone.identity.width))
    cache = FeatureCache(engine)
    missing = defaultdict(list)  # By content hash, the entries whose rows are still empty.
    for index, entry in enumerate(entries):
        missing[entry.content_hash].append(index)

    def take_from_cache() -> None:
        for key, row in cache.find(missing):
            rows[missing.pop(key)] = row

    take_from_cache()
    on_read()
    failures: dict[int, str] = {}
    computed = 0
    if missing:
        # Parallel runs on the same images wait here, then find the first one's work in the cache.
        lock_name = min(entry.content_hash for entry in entries)[:16]
        with cache_folder.locked(cache.folder / lock_name):
            take_from_cache()
            distinct = [entries[indices[0]] for indices in missing.values()]
            for entry, outcome in _compute_and_store(distinct, engine, cache):
                indices = missing[entry.content_hash]
                if isinstance(outcome, UnreadableImage):
                    failures.update(dict.fromkeys(indices, str(outcome)))
                else:
                    rows[indices] = outcome
                    computed += len(indices)
    return _without_failures(entries, rows, failures, computed)


def _without_failures(
    entries: list[Entry], rows: np.ndarray, failures: dict[int, str], computed: int
) -> Features:
    kept = [index for index in range(len(entries)) if index not in failures]
    if failures:
        for place, index in enumerate(kept):
            rows[place] = rows[index]  # In place, since the rows may not fit in memory.
    rows = rows[: len(kept)]
    return Features(
        entries=[
            replace(entries[index], pixel_hash=bytes(pixel_hash).hex())
            for index, pixel_hash in zip(kept, rows["pixel_hash"], strict=True)
        ],
        matrix=rows["features"],
        thumbnails=rows["thumbnail"],
        unreadable=[Skipped(entries[index].sample.name, why) for index, why in failures.items()],
        computed=computed,
        cached=len(kept) - computed,
    )


def _compute_and_store(
    entries: list[Entry], engine: Engine, cache: FeatureCache
) -> Iterator[tuple[Entry, FeatureRow]]:
    outcomes = compute([entry.sample for entry in entries], engine)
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
