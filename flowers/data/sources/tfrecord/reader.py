"""TFRecord shards of `tf.train.Example`, in whatever layout."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from flowers.data import labels, spellings
from flowers.data.images.pixels import ValueRange
from flowers.data.samples import Content, Sample, Source, split_in
from flowers.data.sources.tfrecord import example, layout, shards
from flowers.data.sources.tfrecord.layout import Layout
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import DataSettings
from flowers.system import console

_RECORDS_PROBED = 20


@dataclass(frozen=True, slots=True)
class _Record:
    name: str
    label: int | str | None
    class_name: str | None
    split: str | None
    group: str | None
    read: Callable[[], Content]


def read(root: Path, names: list[str], settings: DataSettings) -> Source:
    names = shards.select(root, names)
    probed = _probe(root, names)
    found = layout.infer(probed, settings)
    if found.label_key is None and any(map(layout.is_detection, probed)):
        raise FlowersError(
            "These records are object detection data: they have boxes, and no label for the whole "
            "image. Crop the boxes into a folder per class to train a classifier on them."
        )
    source = Source("tfrecord", notes=[f"Records: {found}."], warnings=shards.missing(root, names))
    records = list(_scan(root, names, found, source.value_range))

    ids = {record.label for record in records if isinstance(record.label, int)}
    find_names = partial(_class_names, records, _labels_file(root, settings), settings, source)
    class_names = labels.names_or_ids(source, ids, find_names)
    for record in records:
        label = class_names.get(record.label) if isinstance(record.label, int) else record.label
        source.samples.append(Sample(record.name, label, record.read, record.split, record.group))
    source.classes = list(class_names.values())
    if not class_names:
        spellings.take_classes_from_labels(source)
    return source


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
    store = shards.RecordStore()
    for name in console.progress("Shards", names):
        split = split_in(name)
        for index, (record, read_again) in enumerate(store.scan(root / name)):
            origin = f"{name}#{index}"
            features = example.parse(record, origin)
            if found.raw_type:
                with suppress(UnreadableImage):  # It is reported when it is read.
                    value_range.observe(found.image(features))  # type: ignore[arg-type]
            yield _Record(
                name=layout.text(features.get(found.file_key or "")) or origin,
                label=found.label(features, origin),
                class_name=layout.text(features.get(found.name_key or "")),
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
    records: list[_Record], file: Path | None, settings: DataSettings, source: Source
) -> dict[int, str]:
    """From `data.labels`, or else the records, or else a file beside them."""
    stored: dict[int, set[str]] = {}
    for record in records:
        if isinstance(record.label, int) and record.label != labels.UNLABELLED:
            stored.setdefault(record.label, set()).update(filter(None, [record.class_name]))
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
