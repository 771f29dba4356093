"""`flowers convert`: any source to a directory, TFRecord shards or arrays, split included."""

from flowers.data import decode
from flowers.data.samples import Source, hash_samples
from flowers.data.selection import Selection, require_labels, select
from flowers.settings import SplitSettings


def prepare(source: Source, settings: SplitSettings) -> Selection:
    """The split that training would make, without decoding every image."""
    require_labels(source)
    entries, unreadable = hash_samples(source.labelled, decode.check)
    return select(source, entries, unreadable, settings)
