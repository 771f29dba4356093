"""Several paths as one data set."""

import os
import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePath

from flowers.data import spellings
from flowers.data.samples import Sample, Source, are_ids, split_in
from flowers.data.sources import directory
from flowers.errors import FlowersError
from flowers.system import console, urls

_RANGE = re.compile(r"(.*?)\{(\d{1,9})\.\.(\d{1,9})\}(.*)")
_MOST_IN_A_RANGE = 100_000


def expanded(paths: list[str]) -> list[str]:
    """With `shard-{00..12}.tar`, as WebDataset writes a series, spelled out."""
    found = []
    for path in paths:
        match = _RANGE.fullmatch(path)
        numbers = range(int(match[2]), int(match[3]) + 1) if match else range(0)
        if match and 0 < len(numbers) <= _MOST_IN_A_RANGE and not os.path.lexists(path):
            found += [f"{match[1]}{number:0{len(match[2])}}{match[4]}" for number in numbers]
        else:
            found.append(path)
    return list(dict.fromkeys(found))


def with_one_root(places: list[tuple[Path, list[str]]]) -> tuple[Path, list[str]]:
    paths = [root.absolute() / name for root, names in places for name in names]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    return root, [path.relative_to(root).as_posix() for path in paths]


def joined(sources: list[Source], paths: list[str]) -> Source:
    """Classes are matched by name. Each image's name begins with the path that it came from."""
    titles = _titles(paths)
    _require_all_names_or_all_ids(sources, titles)
    splits = [_split_of(title) for title in titles]
    are_classes = not any(splits) and all(
        source.kind == "directory" and not source.classes for source in sources
    )
    is_multi_label = any(source.is_multi_label for source in sources)
    with_range = next((one for one in sources if one.value_range.is_needed), sources[0])
    whole = replace(with_range, samples=[], notes=[], warnings=[], files=[])
    for source, title, split in zip(sources, titles, splits, strict=True):
        for sample in source.samples:
            label = PurePath(title).name if are_classes else sample.label
            label = (label,) if is_multi_label and isinstance(label, str) else label
            name = _name(sample, title, source.kind)
            whole.samples.append(
                replace(sample, name=name, label=label, split=sample.split or split)
            )
        whole.notes += [note for note in source.notes if note not in whole.notes]
        whole.warnings += source.warnings
        whole.files += source.files
        if not source.classes and any(other.classes for other in sources):
            whole.warnings.append(f"{title} has no labels. {source.label_advice}".strip())
    every_class = {name for source in sources for name in source.classes}
    has_all = (one.classes for one in sources if set(one.classes) >= every_class)
    spellings.take_classes_from_labels(whole, next(has_all, []))
    return whole


def _titles(paths: list[str]) -> list[str]:
    """Each path without the folders that all share."""
    parts = [
        urls.without_secrets(path).split("/") if urls.is_url(path) else Path(path).resolve().parts
        for path in paths
    ]
    levels = zip(*(one[:-1] for one in parts), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(one[shared:]) for one in parts]


def _split_of(title: str) -> str | None:
    """`train`, `val_images` and `birds_test.csv` are splits. The folder `steam_train` isn't."""
    path = PurePath(title)
    if path.suffix and (split := split_in(path.stem)):
        return split
    return next(filter(None, map(directory.split_of_folder, reversed(path.parts))), None)


def _name(sample: Sample, title: str, kind: str) -> str:
    is_whole_path = kind == "csv" and PurePath(sample.name).is_absolute()
    return sample.name if is_whole_path else f"{title}/{sample.name}"


def _require_all_names_or_all_ids(sources: list[Source], titles: list[str]) -> None:
    with_classes = {
        title: one.classes for title, one in zip(titles, sources, strict=True) if one.classes
    }
    with_ids = [title for title, classes in with_classes.items() if are_ids(classes)]
    named = {name for classes in with_classes.values() if not are_ids(classes) for name in classes}
    if with_ids and named and named.isdisjoint(with_classes[with_ids[0]]):
        raise FlowersError(
            f"{with_ids[0]} has only ids, and the other data has names such as "
            f"{console.first_few(sorted(named), 3)}. Name the ids with data.labels."
        )
