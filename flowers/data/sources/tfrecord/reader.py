"""TFRecord shards of `tf.train.Example`, in whatever layout."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from flowers.data import labelling, labels
from flowers.data.images.pixels import ValueRange
from flowers.data.labelling import StoredLabel
from flowers.data.samples import Content, Sample, Source, split_in
from flowers.data.sources.arrays import label_arrays
from flowers.data.sources.spool import Spool
from flowers.data.sources.tfrecord import example, layout, shards
from flowers.data.sources.tfrecord.layout import Layout
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import DataSettings
from flowers.system import console

_RECORDS_PROBED = 20


@dataclass(frozen=True, slots=True)
class _Record:
    place: str
    file_name: str | None
    id: str | None
    label: list[object] | None
    class_names: list[str]
    split: str | None
    group: str | None
    read: Callable[[], Content]


def read(root: Path, names: list[str], settings: DataSettings) -> Source:
    names = shards.select(root, names)
    probed = _probe(root, names)
    found = layout.infer(probed, settings)
    source = Source("tfrecord", notes=[f"Records: {found}."], warnings=shards.missing(root, names))
    source.label_error = found.label_error
    records = list(_scan(root, names, found, source.value_range))
    stored = _stored_labels(records, found, source)
    uses = _uses_of_ids(records, stored)
    for record in records:
        known_id = record.id if uses[record.id] else None
        group = record.group or (known_id if uses[known_id] > 1 else None)
        name = record.file_name or known_id or record.place
        source.samples.append(Sample(name, None, record.read, record.split, group))
    file = _labels_file(root, settings)
    may_have_none = len(found.label_keys) > 1 or any(layout.COUNT_KEY in one for one in probed)
    labelling.attach(
        source,
        stored,
        lambda ids: _class_names(records, stored, file, settings, source),
        settings.label_separator,
        may_have_none,
        found.label_keys,
    )
    return source


def _stored_labels(records: list[_Record], found: Layout, source: Source) -> list[StoredLabel]:
    with_label = [record.label for record in records if record.label is not None]
    try:
        stored = iter(
            label_arrays.stored_labels(with_label, ", ".join(map(repr, found.label_keys)))
        )
    except FlowersError as error:
        source.label_error = FlowersError(f"{error} Choose another feature with data.label_key.")
        return [None] * len(records)
    return [None if record.label is None else next(stored) for record in records]


def _uses_of_ids(records: list[_Record], stored: list[StoredLabel]) -> Counter[str | None]:
    """The number of records with each id. Empty if ids only count within a shard or a split."""
    meanings = defaultdict(set)
    for record, label in zip(records, stored, strict=True):
        if record.id is not None:
            meanings[record.id].add((label, record.split))
    if any(len(found) > 1 for found in meanings.values()):
        return Counter()
    return Counter(record.id for record in records if record.id is not None)


def _probe(root: Path, names: list[str]) -> list[example.Example]:
    """The first records of the first shard of each split that has any."""
    probed: dict[object, list[example.Example]] = {}
    for name in names:
        key = split_in(name)
        if not probed.get(key):
            first = islice(shards.records(root / name), _RECORDS_PROBED)
            probed[key] = [example.parse(record, f"A record of {root / name}") for record in first]
    if examples := [one for some in probed.values() for one in some]:
        return examples
    raise FlowersError(f"There are no records in {console.first_few(names)}. Check data.path.")


def _scan(
    root: Path, names: list[str], found: Layout, value_range: ValueRange
) -> Iterator[_Record]:
    spool = Spool()
    for name in console.progress("Shards", names):
        split = split_in(name)
        for index, (record, read_again) in enumerate(shards.scan(root / name, spool)):
            origin = f"{name}#{index}"
            features = example.parse(record, origin)
            if found.raw_type:
                with suppress(UnreadableImage):  # It is reported when it is read.
                    value_range.observe(found.image(features))  # type: ignore[arg-type]
            yield _Record(
                place=origin,
                file_name=layout.text(features.get(found.file_key or "")),
                id=found.id(features),
                label=found.label(features),
                class_names=list(map(label_arrays.text, features.get(found.name_key or "", []))),
                split=split,
                group=layout.text(features.get(layout.GROUP_KEY)),
                read=partial(_content, read_again, found, value_range),
            )


def _content(read_record: Callable[[], bytes], found: Layout, value_range: ValueRange) -> Content:
    image = found.image(example.parse(read_record(), "A record that changed during the run"))
    return image if isinstance(image, bytes) else value_range.to_uint8(image)


def _labels_file(root: Path, settings: DataSettings) -> Path | None:
    beside = labels.find_file(settings.labels, root)
    is_split_folder = split_in(root.absolute().name) is not None
    return beside or (labels.find_file(None, root.absolute().parent) if is_split_folder else None)


def _class_names(
    records: list[_Record],
    record_labels: list[StoredLabel],
    file: Path | None,
    settings: DataSettings,
    source: Source,
) -> dict[int, str]:
    """From `data.labels`, or else the records, or else a file beside them."""
    stored: dict[int, set[str]] = {}
    for record, label in zip(records, record_labels, strict=True):
        ids = [item for item in labelling.items_of(label) if isinstance(item, int)]
        # Beside a row of 0 and 1, several names could be in any order.
        is_matched = len(record.class_names) == len(ids) and (len(ids) == 1 or record.label == ids)
        for place, number in enumerate(ids):
            if number != labels.UNLABELLED:
                names = stored.setdefault(number, set())
                if is_matched and record.class_names[place]:
                    names.add(record.class_names[place])
    if settings.labels or not all(stored.values()):
        if file:
            source.notes.append(f"Class names: {file}")
        return labels.name_ids(stored.keys(), file)
    for number, names in stored.items():
        if len(names) > 1:
            raise FlowersError(
                f"The records call id {number} {console.first_few(sorted(names))}. "
                "Name the ids with data.labels, or use the names alone with data.label_key."
            )
    names_by_id = {number: min(names) for number, names in stored.items()}
    return labels.names_in_use(names_by_id, sorted(stored), "The data")
