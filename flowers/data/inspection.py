"""What a source holds, as plain values for `flowers inspect`."""

from collections import Counter

from flowers.data import selection
from flowers.data.images import decode
from flowers.data.samples import SPLITS, Content, Source, hash_samples, without_labels
from flowers.data.split import divide
from flowers.errors import FlowersError
from flowers.settings import SplitSettings
from flowers.system.storage import JsonObject


def summarise(source: Source, settings: SplitSettings) -> JsonObject:
    headers: list[decode.Header] = []

    def measure(content: Content, _: str) -> None:
        headers.append(decode.check(content))

    entries, unreadable = hash_samples(source.samples, measure)
    labelled = [entry for entry in entries if entry.sample.label is not None]
    division = divide(labelled, settings)
    by_class: dict[str, Counter[str]] = {name: Counter() for name in source.classes}
    for entry, split in zip(labelled, division.splits, strict=True):
        for tag in entry.sample.tags:
            by_class[tag][split or "skipped"] += 1
    totals = Counter(division.splits)
    strays = without_labels(entry.sample for entry in entries) if source.classes else []
    problems = [*source.warnings, *division.warnings]
    for number, what in (
        (len(unreadable), "unreadable"),
        (len(entries) - len(labelled), "without a label"),
        (len(entries) - len({entry.content_hash for entry in entries}), "identical to another"),
    ):
        if number:
            problems.append(f"Images {what}: {number:,}")
    selected = selection.selection_of(source, labelled, division, [])
    problems += selection.lost_class_warnings(source, selected)
    try:
        selection.require_labels(source)
        with_label = {sample.name for sample in source.labelled}
        failed = [item for item in unreadable if item.sample in with_label]
        selection.require_few_unreadable(failed, len(source.labelled))
        problems += selection.training_warnings(source, selected)
    except FlowersError as error:
        problems.append(f"Not for training: {error}")
    return {
        "kind": source.kind,
        "multi_label": source.is_multi_label,
        "images": len(entries),
        "classes": {name: counts.total() for name, counts in by_class.items()},
        "splits": {split: totals[split] for split in SPLITS},
        "splits_by_class": {
            name: {split: counts[split] for split in SPLITS} for name, counts in by_class.items()
        },
        "formats": dict(Counter(header.format for header in headers).most_common()),
        "sizes": _sizes(headers),
        "notes": [*source.notes, *division.notes],
        "problems": problems,
        "skipped": [
            {"sample": item.sample, "reason": item.reason}
            for item in (*unreadable, *strays, *division.skipped)
        ],
    }


def _sizes(headers: list[decode.Header]) -> dict[str, dict[str, int]]:
    sizes = sorted((height * width, width, height) for _, height, width in headers)
    places = {"smallest": 0, "median": len(sizes) // 2, "largest": -1} if sizes else {}
    return {name: {"width": sizes[at][1], "height": sizes[at][2]} for name, at in places.items()}
