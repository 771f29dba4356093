"""A folder per class, possibly inside or around a folder per split."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from flowers.data import labelling, labels, spellings
from flowers.data.images import decode
from flowers.data.samples import TRAIN, Sample, Source, are_ids, split_in, words
from flowers.data.sources import files, groups_file, masks, nesting
from flowers.settings import DataSettings
from flowers.system import console

_NOT_IMAGES = (".txt", ".md", ".csv", ".json", ".xml", ".yaml", ".html")
# What may stand beside the split's name in a split folder's name, as in `seg_train`.
_SPLIT_FILLERS = frozenset(("data", "dataset", "image", "images", "img", "imgs", "seg", "set"))

Folders = list[str]
Place = tuple[str | None, str | None]
"""An image's label and split."""


def read(
    root: Path, names: list[str], settings: DataSettings, known_classes: Collection[str] = ()
) -> Source:
    every_image = [name for name in names if holds_image(root, name)]
    paths, notes = nesting.inner_paths(root, every_image, known_classes)
    images, folders = list(paths), _folders(list(paths.values()))
    place = _layout(folders)
    source = Source("directory", notes=notes)
    group_of = groups_file.read(root / groups_file.FILE)
    for name, path in zip(images, folders, strict=True):
        label, split = place(path)
        read_image = partial(_read, root, name)
        source.samples.append(Sample(name, label, read_image, split, group_of.get(name)))
    masks.leave_out(source)
    spellings.take_classes_from_labels(source)
    if not settings.label_pattern:
        source.warnings += _doubts(folders, names, source.classes)
    if groups_file.FILE in names and not any(sample.group for sample in source.samples):
        source.warnings.append(
            f"{groups_file.FILE} isn't used. It needs the columns sample and group, with paths "
            f"such as {images[0] if images else 'daisy/a.jpg'}."
        )
    if source.classes and (empty := _empty_folders(root, names)):
        source.warnings.append(f"These folders are empty: {console.first_few(empty)}")
    if settings.label_pattern:
        return source
    if settings.label_separator:
        stored = [sample.label for sample in source.samples]
        name_ids = partial(labels.name_ids, file=labels.find_file(settings.labels, root))
        labelling.attach(source, stored, name_ids, settings.label_separator)
    elif settings.labels:
        _name_classes(source, labels.find_file(settings.labels, root))
    others = sorted(set(names) - set(every_image))
    others = [name for name in others if "/" in name and not name.endswith(_NOT_IMAGES)]
    if others:
        source.notes.append(f"Passed over files that aren't images: {console.first_few(others, 3)}")
    return source


def has_class_folders(images: list[str]) -> bool:
    """Whether these paths, as they stand, give at least two classes."""
    folders = _folders(images)
    place = _layout(folders)
    return len({place(path)[0] for path in folders} - {None}) > 1


def _folders(images: list[str]) -> list[Folders]:
    """Each image's folders, with a doubled one such as `seg_train/seg_train/` taken once."""
    folders = [name.split("/")[:-1] for name in images]
    tops = {path[0] for path in folders if path}
    undoubled = {path[0] for path in folders if path and path[1:2] != [path[0]]}
    doubled = {name for name in tops - undoubled if split_in(name)}
    return [path[1:] if path and path[0] in doubled else path for path in folders]


def _empty_folders(root: Path, names: list[str]) -> list[str]:
    found = {name.partition("/")[0] for name in names}
    others = (path for path in files.visible(root) if path.name not in found)
    folders = (path for path in others if path.is_dir() and os.access(path, os.R_OK))
    return [path.name for path in folders if not files.visible(path)]


def _doubts(folders: list[Folders], names: list[str], classes: list[str]) -> Iterator[str]:
    """Where the folders may not be what the user means by classes."""
    for name in filter(split_of_folder, classes):
        inside = {path[1] for path in folders if len(path) > 1 and path[0] == name}
        if len(inside) > 1 and not inside & set(classes):
            yield f"{name} is taken as one class. If it holds the classes, use it as data.path."
    if not classes:
        return
    for name in names:
        if "/" not in name and name.lower().endswith(".csv") and name != groups_file.FILE:
            yield f"Classes come from the folders. To take them from {name}, use it as data.path."


def _name_classes(source: Source, file: Path | None) -> None:
    """Folders called 0, 1, 2 are ids."""
    if not are_ids(source.classes):
        source.warnings.append("data.labels isn't used: the class folders already have names.")
        return
    ids = [int(name) for name in source.classes]
    names = labels.names_or_ids(source, ids, lambda: labels.name_ids(ids, file))
    source.classes = list(names.values())
    source.samples = [
        replace(one, label=one.label and names[int(one.label_text)]) for one in source.samples
    ]


def holds_image(root: Path, name: str) -> bool:
    if decode.has_image_suffix(name):
        return True
    return not name.endswith(_NOT_IMAGES) and decode.is_image(root / name)


def _read(root: Path, name: str) -> bytes:
    return decode.read_file(root / name)


def split_of_folder(name: str) -> str | None:
    """`train` and `train_images` are split folders; `steam_train` and `test_tube` are classes."""
    return split_in(name) if len(set(words(name)) - _SPLIT_FILLERS) == 1 else None


def _layout(folders: list[Folders]) -> Callable[[Folders], Place]:
    """The rule by which these folders give an image its label and split."""
    inside: dict[str, set[str]] = defaultdict(set)
    for path in filter(None, folders):
        inside[path[0]].update(path[1:2])
    splits = _top_level_splits(inside)
    if splits:
        return partial(_split_then_class, splits, _labelled_splits(splits, inside))
    if sum(any(map(split_of_folder, below)) for below in inside.values()) > 1:
        return _class_then_split
    return lambda path: (path[0] if path else None, None)


def _top_level_splits(inside: dict[str, set[str]]) -> dict[str, str]:
    """The top-level folders that are splits rather than classes."""
    plain = {name: split for name in inside if (split := split_of_folder(name))}
    if len(plain) == len(inside) and len(plain) > 1:
        return plain
    # Beside other folders, or under longer names, it takes classes inside to show a split.
    named = {name: split for name in inside if (split := split_in(name))}
    with_classes = [inside[name] for name in named if len(inside[name]) > 1]
    if len(with_classes) > 1 and set.intersection(*with_classes):
        return named
    if any(len(inside[name]) > 1 for name in plain) and (len(plain) > 1 or len(inside) == 1):
        return plain
    return {}


def _labelled_splits(splits: dict[str, str], inside: dict[str, set[str]]) -> set[str]:
    """Leave out the likes of `test/unknown/`, whose only folder is no class of the training set."""
    known = set().union(*(inside[name] for name in splits if splits[name] == TRAIN))
    return {name for name in splits if len(inside[name]) > 1 or inside[name] <= known or not known}


def _class_then_split(path: Folders) -> Place:
    label = path[0] if path else None
    split = split_of_folder(path[1]) if len(path) > 1 else None
    return label, split


def _split_then_class(splits: dict[str, str], labelled: set[str], path: Folders) -> Place:
    if not path:
        return None, None
    label = path[1] if len(path) > 1 and path[0] in labelled else None
    return label, splits.get(path[0])
