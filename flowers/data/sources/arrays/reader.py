"""Images and labels in NumPy arrays: the classic bundle, .npz, .npy pairs, or in memory."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from flowers.data import labelling, labels
from flowers.data.images import decode, pixels
from flowers.data.labelling import NameIds, StoredLabel
from flowers.data.samples import SPLITS, Sample, Source, split_in, words
from flowers.data.sources import groups_file, versions
from flowers.data.sources.arrays import label_arrays, npy_files
from flowers.data.sources.arrays.pickles import Array
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console
from flowers.system.storage import user_path

SUFFIXES = (".npy", ".npz")
# By the words in an array's name. The first role that fits wins, so `label_names` isn't labels.
_ROLES = {
    "classes": ("classes", "class names", "label names", "target names"),
    "names": ("names", "filenames", "files", "paths"),
    "labels": ("y", "label", "labels", "target", "targets"),
    "images": ("x", "image", "images", "img", "imgs", "data"),
}
MAY_HAVE_NONE = "multi_label"
"""An array of this name says that a row of zeros means no label, and not an unknown one."""
_ROWS_COMPARED = 50
_POSITIONAL = {"arr_0": "images", "arr_1": "labels"}


@dataclass(frozen=True)
class _Part:
    """The arrays of one split."""

    origin: str
    split: str | None
    images: Array
    labels: Array | None = None
    names: Array | None = None
    groups: Array | None = None
    first_index: int = 0


def read(root: Path, names: list[str], settings: DataSettings) -> Source:
    paths = names
    if len(names) > 1:
        paths = [name for name in names if name.lower().endswith(SUFFIXES)]
    if not paths:
        raise FlowersError(
            f"Found no .npy or .npz file in {root}. Check data.path, or try data=auto."
        )
    parts: list[_Part] = []
    loose: dict[str, Array] = {}
    source, class_lists, may_have_none = Source("npy"), {}, False
    for name in paths:
        if name.lower().endswith(".npz"):
            arrays = npy_files.load_archive(root / name)
            if versions.ARRAY in arrays:
                versions.require_known(arrays[versions.ARRAY][0], root / name)
            parts += _pair(arrays, name, source)
            class_lists[name] = _stored_classes(arrays)
            may_have_none |= MAY_HAVE_NONE in arrays
            continue
        array = npy_files.load(root / name)
        if _is_bundle(array):
            parts += _unbundle(array, name, (root / name).with_suffix(f".{groups_file.FILE}"))
        else:
            loose[name] = array
    if loose and len(paths) == 1 and _role(paths[0]) in (None, "images"):
        parts.append(_Part(paths[0], None, loose[paths[0]]))
    elif loose:
        parts += _pair(loose, None, source)
        class_lists[console.first_few(loose)] = _stored_classes(loose)
    classes = _agreed(class_lists, source)
    stem = Path(paths[0]).with_suffix("").as_posix() if len(paths) == 1 else ""
    file = labels.find_file(settings.labels, root, stem)
    if classes and not settings.labels:
        file = None  # Names among the arrays come before a file that merely lies beside them.
    _fill(source, parts, settings, partial(_class_names, file, classes, source), may_have_none)
    return source


def from_memory(arrays: object, settings: DataSettings) -> Source:
    """An `(images, labels)` or `(paths, labels)` pair, or arrays named as in an .npz."""
    if isinstance(arrays, tuple | list) and len(arrays) == 2:
        arrays = dict(zip(("images", "labels"), arrays, strict=True))
    if not isinstance(arrays, Mapping):
        raise FlowersError(
            "The data must be a path or a list of paths, a DataFrame, an (images, labels) pair, or "
            f"a dict of arrays such as x_train and y_train. Received: {type(arrays).__name__}"
        )
    known = {key: _as_array(value) for key, value in arrays.items()}
    file = labels.find_file(settings.labels, Path()) if settings.labels else None
    source = Source("npy")
    name_ids = partial(_class_names, file, _stored_classes(known), source)
    _fill(source, [*_pair(known, "arrays", source)], settings, name_ids, MAY_HAVE_NONE in known)
    return source


def _as_array(value: ArrayLike) -> Array:
    return list(value) if isinstance(value, list | tuple) else np.atleast_1d(value)


def _regular(nested: ArrayLike, origin: str) -> np.ndarray:
    try:
        return np.asarray(nested)
    except ValueError as error:
        raise FlowersError(
            f"{origin} has an image whose rows differ in length. Save it again."
        ) from error


def _is_bundle(array: Array) -> bool:
    """Images, labels, images, labels, images, labels; unlike six images, or six labels."""
    if not (isinstance(array, list) and len(array) == 2 * len(SPLITS)):
        return False
    if not all(isinstance(part, list | np.ndarray) for part in array):
        return False
    has_images = all(_regular(part[0], "The bundle").ndim >= 2 for part in array[::2] if len(part))
    has_labels = all(_regular(part[0], "The bundle").ndim <= 1 for part in array[1::2] if len(part))
    return has_images and has_labels


def _unbundle(bundle: Array, name: str, groups_path: Path) -> Iterator[_Part]:
    first_index, group_of = 0, groups_file.read(groups_path)
    for split, images, part_labels in zip(SPLITS, bundle[::2], bundle[1::2], strict=True):
        own_groups = [group_of.get(str(first_index + index), "") for index in range(len(images))]
        yield _Part(name, split, images, part_labels, groups=own_groups, first_index=first_index)
        first_index += len(images)


def _role(key: str) -> str | None:
    """Go by the last word that has a meaning, so that `image_labels` is labels."""
    name_words = words(Path(key).name.removesuffix(".npy"))
    if name_words[-1:] == ["groups"] and all(map(split_in, name_words[:-1])):  # Not `age_groups`.
        return "groups"
    if key == MAY_HAVE_NONE:
        return None
    for end in range(len(name_words), 0, -1):
        last_word, last_two_words = name_words[end - 1], " ".join(name_words[:end][-2:])
        for role, endings in _ROLES.items():
            if last_word in endings or last_two_words in endings:
                return role
    return _POSITIONAL.get(key)


def _stored_classes(arrays: Mapping[str, Array]) -> list[str] | None:
    found = [array for key, array in arrays.items() if _role(key) == "classes"]
    return [label_arrays.text(name) for name in found[0]] if found else None


def _agreed(class_lists: Mapping[str, list[str] | None], source: Source) -> list[str] | None:
    """The one list of class names that these files give, if any."""
    found = {origin: names for origin, names in class_lists.items() if names}
    first = next(iter(found.values()), None)
    if differing := [origin for origin, names in found.items() if names != first]:
        source.label_error = FlowersError(
            f"The class names in {differing[0]} differ from another file's, so their ids mean "
            "different things. Save all files with the same list, or with text labels."
        )
    return first


def _pair(arrays: Mapping[str, Array], file: str | None, source: Source) -> Iterator[_Part]:
    """Match images with labels by the split in their names. `file` holds all of them, if any."""
    keys: dict[str | None, dict[str, str]] = {}
    for key in arrays:
        role = _role(key)
        if role and role != "classes":
            other = keys.setdefault(split_in(key), {}).setdefault(role, key)
            if other != key:
                error = FlowersError(f"Both {other} and {key} look like the {role}. Keep only one.")
                if role == "images":
                    raise error
                source.label_error = error
    if not keys or any("images" not in found for found in keys.values()):
        raise FlowersError(
            f"Can't tell the images and labels among {console.first_few(arrays, 12)}. Name them "
            "like x_train and y_train, or images and labels; a classic bundle has six elements."
        )
    first_index = 0
    for split, found in sorted(keys.items(), key=lambda item: (None, *SPLITS).index(item[0])):
        content = {role: arrays[key] for role, key in found.items()}
        if len(content.get("groups", ())) != len(content["images"]):
            content.pop("groups", None)  # It means something else.
        part = _Part(file or found["images"], split or split_in(file or ""), **content)  # type: ignore[arg-type]
        yield replace(part, first_index=first_index if file else 0)
        first_index += len(part.images)


def _fill(
    source: Source,
    parts: list[_Part],
    settings: DataSettings,
    name_ids: NameIds,
    may_have_none: bool,
) -> None:
    stored: list[StoredLabel] = []
    for part in parts:
        if len(part.images) and all(isinstance(item, str | os.PathLike) for item in part.images):
            source.kind = "csv"
            source.samples += _files(part)
        else:
            part = replace(part, images=_shaped(part, settings, source))
            source.samples += _pixels(part, source)
        try:
            stored += _labels(part)
        except FlowersError as error:
            source.label_error = error
            stored += [None] * len(part.images)
    labelling.attach(source, stored, name_ids, settings.label_separator, may_have_none)


def _files(part: _Part) -> Iterator[Sample]:
    for index, path in enumerate(map(os.fspath, part.images)):
        read_image = partial(decode.read_file, user_path(path))
        yield Sample(str(path), None, read_image, part.split, _text_at(part.groups, index))


def _pixels(part: _Part, source: Source) -> Iterator[Sample]:
    is_uint8 = getattr(part.images, "dtype", None) == np.uint8
    for image in part.images[:1] if is_uint8 else part.images:  # One uint8 image tells all.
        source.value_range.observe(image)
        source.is_channels_first |= pixels.is_channels_first(image.shape) and len(image) > 1
    _require_one_each(part, part.names, "names")
    for index in range(len(part.images)):
        name = _text_at(part.names, index) or f"{part.origin}#{part.first_index + index}"
        read_image = partial(_content, part.images, index, source.value_range)
        yield Sample(name, None, read_image, part.split, _text_at(part.groups, index))


def _content(images: Array, index: int, value_range: pixels.ValueRange) -> np.ndarray:
    return value_range.to_uint8(pixels.channels_last(images[index]))


def _shaped(part: _Part, settings: DataSettings, source: Source) -> Array:
    """The images as numeric arrays. Flat rows get `data.shape`, or else a square one."""
    images = part.images
    if isinstance(images, list) or images.dtype == object:
        images = [_regular(image, part.origin) for image in images]
    elif images.ndim == 2 and len(images):
        shape = settings.shape or pixels.square_shape(images[:_ROWS_COMPARED])
        if shape and np.prod(shape) == images.shape[1]:
            images = images.reshape(-1, *shape)
            source.notes.append(f"Rows of {part.origin} are read as {tuple(shape)} (data.shape).")
    elif _has_images_last(images, part.labels):
        images = np.moveaxis(images, -1, 0)
        source.notes.append(f"The last axis of {part.origin} is taken to count its images.")
    checked = images if isinstance(images, list) else images[:1]
    is_numeric = all(image.dtype.kind in "biuf" for image in checked)
    has_image = is_numeric and any(pixels.is_image_shape(image.shape) for image in checked)
    if len(images) and not has_image:
        raise FlowersError(
            f"{part.origin} doesn't hold images: its items are {images[0].dtype} of shape "
            f"{images[0].shape}. Images are (height, width), with 1, 3 or 4 channels first or "
            "last; flat rows need data.shape. A classic bundle has six elements."
        )
    return images


def _has_images_last(images: np.ndarray, labels: Array | None) -> bool:
    """As MATLAB stores them: (height, width, images), or with channels before the images."""
    is_colour = images.ndim == 4 and images.shape[2] in (1, 3)
    if not (is_colour or images.ndim == 3):
        return False
    if is_colour and not pixels.is_image_shape(images.shape[1:]):
        return True
    # Both readings fit the shape, so the number of labels decides.
    return labels is not None and len(labels) != len(images) and len(labels) == images.shape[-1]


def _labels(part: _Part) -> list[StoredLabel]:
    _require_one_each(part, part.labels, "labels")
    if part.labels is None or not len(part.labels):
        return [None] * len(part.images)
    return label_arrays.stored_labels(part.labels, part.origin)


def _require_one_each(part: _Part, array: Array | None, role: str) -> None:
    if array is not None and len(array) not in (0, len(part.images)):
        raise FlowersError(
            f"{part.origin} has {len(part.images):,} images but {len(array):,} {role}. "
            "There must be one for each image."
        )


def _class_names(
    file: Path | None, classes: list[str] | None, source: Source, ids: Collection[int]
) -> dict[int, str]:
    used = sorted(set(ids) - {labels.UNLABELLED})
    if classes and used and not file:
        names = labels.number_names(classes, used, "The array of class names")
        return labels.names_in_use(names, used, "The array of class names")
    if file and used:
        source.notes.append(f"Class names: {file}")
    return labels.name_ids(used, file)


def _text_at(array: Array | None, index: int) -> str | None:
    if array is None or not len(array):
        return None
    return label_arrays.text(array[index]) or None
