"""`data.limit`: a few images of each class, chosen by their names without reading any."""

from collections import Counter, defaultdict

from flowers.data.samples import Source
from flowers.data.units import strata_of
from flowers.system import storage


def keep_at_most(source: Source, limit: int) -> None:
    """Each of the data's own splits keeps its share. Rare labels are served first."""
    samples, strata = source.samples, strata_of(source.samples)
    sizes, members = Counter(strata), defaultdict(list)
    for index in sorted(range(len(samples)), key=lambda i: storage.short_hash(samples[i].name)):
        members[strata[index], samples[index].split].append(index)
    turns = {
        index: (sizes[stratum], place / len(indices))
        for (stratum, _), indices in members.items()
        for place, index in enumerate(indices)
    }
    taken: Counter[object] = Counter()
    kept = []
    for index in sorted(turns, key=turns.__getitem__):
        classes = samples[index].tags or [samples[index].label]
        if all(taken[name] < limit for name in classes):
            taken.update(classes)
            kept.append(index)
    if len(kept) < len(samples):
        source.notes.append(f"Using {len(kept):,} of {len(samples):,} images (data.limit).")
        source.samples = [samples[index] for index in sorted(kept)]
