"""The split that training would make, without decoding every image."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from flowers.data.images import decode
from flowers.data.samples import Content, Entry, Source, content_hash, hash_samples
from flowers.data.selection import Selection, require_labels, select
from flowers.errors import UnreadableImage
from flowers.settings import SplitSettings

_ENDING_BYTES = 256
_COMPARED_SIDE = 299


def select_quickly(source: Source, settings: SplitSettings) -> Selection:
    require_labels(source)
    by_ending: dict[object, set[str]] = defaultdict(set)

    def check(content: Content, digest: str) -> None:
        header = decode.check(content)
        if isinstance(content, bytes):
            by_ending[header, content[-_ENDING_BYTES:]].add(digest)

    entries, unreadable = hash_samples(source.labelled, check)
    # Copies that differ only in metadata end alike, so only files that do are decoded.
    alike = {one for hashes in by_ending.values() if len(hashes) > 1 for one in hashes}
    entries = [_with_pixels(entry) if entry.content_hash in alike else entry for entry in entries]
    return select(source, entries, unreadable, settings)


def _with_pixels(entry: Entry) -> Entry:
    with suppress(UnreadableImage):
        pixels = decode.decode(entry.sample.content(), _COMPARED_SIDE)
        return replace(entry, pixel_hash=content_hash(pixels))
    return entry
