"""Features for prediction: in order, as soon as they are known, and from the cache if possible."""

from collections.abc import Iterator, Sequence

import numpy as np

from flowers.data.samples import Sample, content_hash
from flowers.engines.computing import compute
from flowers.engines.engine import Engine
from flowers.engines.rows import FeatureRow
from flowers.errors import UnreadableImage
from flowers.features.cache import FeatureCache
from flowers.system.parallel import ordered_map

_FIRST_BLOCK, _BLOCK = 64, 2048


def cached_or_computed(samples: Sequence[Sample], engine: Engine) -> Iterator[FeatureRow]:
    """Nothing is stored. Looking costs a second reading, so it ends at a block with no find."""
    cache, done = FeatureCache(engine), 0
    while block := samples[done : done + (_BLOCK if done else _FIRST_BLOCK)]:
        keys = list(ordered_map(_key, block, chunk=16))
        found: dict[str, np.ndarray] = dict(cache.find(set(keys)))
        if not found:
            break
        missing = [sample for sample, key in zip(block, keys, strict=True) if key not in found]
        computed = compute(missing, engine)
        yield from (found[key] if key in found else next(computed) for key in keys)
        done += len(block)
    yield from compute(samples[done:], engine)


def _key(sample: Sample) -> str:
    try:
        return content_hash(sample.content())
    except UnreadableImage:
        return ""
