"""Images and labels in NumPy arrays: the classic bundle, .npz, .npy pairs, or in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from flowers.data import labels, spellings
from flowers.data.images import pixels
from flowers.data.samples import SPLITS, Sample, Source, split_in, words
from flowers.data.sources import groups_file, versions
from flowers.data.sources.arrays import npy_files
from flowers.data.sources.arrays.pickles import Array
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console

SUFFIXES = (".npy", ".npz")
# By the words in an array's name. The first role that fits wins, so `label_names` isn't labels.
_ROLES = {
    "classes": ("classes", "class names", "label names", "target names"),
    "names": ("names", "filenames", "files", "paths"),
    "labels": ("y", "label", "labels", "target", "targets"),
    "images": ("x", "image", "images", "img", "imgs", "data"),
}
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
    classes = None
    for name in paths:
        if name.lower().endswith(".npz"):
            arrays = npy_files.load_archive(root / name)
            if versions.ARRAY in arrays:
                versions.require_known(arrays[versions.ARRAY][0], root / name)
            parts += _pair(arrays, name)
            classes = _agreed(classes, _stored_classes(arrays), name)
            continue
        array = npy_files.load(root / name)
        if _is_bundle(array):
            parts += _unbundle(array, name, (root / name).with_suffix(f".{groups_file.FILE}"))
        else:
            loose[name] = array
    if loose and len(paths) == 1 and _role(paths[0]) in (None, "images"):
        parts.append(_Part(paths[0], None, loose[paths[0]]))
    elif loose:
        parts += _pair(loose, None)
        classes = _agreed(classes, _stored_classes(loose), console.first_few(loose))
    stem = Path(paths[0]).with_suffix("").as_posix() if len(paths) == 1 else ""
    file = labels.find_file(settings.labels, root, stem)
    if classes and not settings.labels:
        file = None  # Names among the arrays come before a file that merely lies beside them.
    return _source(parts, settings, file, classes)


def from_memory(
    arrays: object, settings: DataSettings, kept: pixels.KeptRange | None = None
) -> Source:
    """An `(images, labels)` pair, or arrays under the names that an .npz would use."""
    if isinstance(arrays, tuple | list) and len(arrays) == 2:
        arrays = dict(zip(("images", "labels"), arrays, strict=True))
    if not isinstance(arrays, Mapping):
        raise FlowersError(
            "The data must be a path, an (images, labels) pair, or a dict of arrays such as "
            f"x_train and y_train. Received: {type(arrays).__name__}"
        )
    known = {key: _as_array(value) for key, value in arrays.items()}
    file = labels.find_file(settings.labels, Path()) if settings.labels else None
    source = _source([*_pair(known, "arrays")], settings, file, _stored_classes(known))
    if source.label_error:
        raise source.label_error
    source.settle_range(settings.value_range, kept)
    return source


def _as_array(value: ArrayLike) -> Array:
    return list(value) if isinstance(value, list | tuple) else np.atleast_1d(value)


def _regular(nested: ArrayLike, origin: str) -> np.ndarray:
    try:
        return np.asarray(nested)
    except ValueError as error:
        raise FlowersError(
            f"{origin} has an image or labels whose rows differ in length. Save it again."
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
    for end in range(len(name_words), 0, -1):
        last_word, last_two_words = name_words[end - 1], " ".join(name_words[:end][-2:])
        for role, endings in _ROLES.items():
            if last_word in endings or last_two_words in endings:
                return role
    return _POSITIONAL.get(key)


def _stored_classes(arrays: Mapping[str, Array]) -> list[str] | None:
    found = [array for key, array in arrays.items() if _role(key) == "classes"]
    return [_text(name) for name in found[0]] if found else None


def _agreed(known: list[str] | None, found: list[str] | None, origin: str) -> list[str] | None:
    if known and found and known != found:
        raise FlowersError(
            f"The class names in {origin} differ from another file's, so their ids mean different "
            "things. Save all files with the same list, or with text labels."
        )
    return known or found


def _pair(arrays: Mapping[str, Array], file: str | None) -> Iterator[_Part]:
    """Match images with labels by the split in their names. `file` holds all of them, if any."""
    keys: dict[str | None, dict[str, str]] = {}
    for key in arrays:
        role = _role(key)
        if role and role != "classes":
            other = keys.setdefault(split_in(key), {}).setdefault(role, key)
            if other != key:
                raise FlowersError(f"Both {other} and {key} look like the {role}. Keep only one.")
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


def _source(
    parts: list[_Part], settings: DataSettings, file: Path | None, classes: list[str] | None
) -> Source:
    source = Source("npy")
    parts = [replace(part, images=_shaped(part, settings, source)) for part in parts]
    for part in parts:
        is_uint8 = getattr(part.images, "dtype", None) == np.uint8
        observed = part.images[:1] if is_uint8 else part.images  # One uint8 image tells all.
        for image in observed:
            source.value_range.observe(image)
            source.is_channels_first |= pixels.is_channels_first(image.shape) and len(image) > 1

    part_labels = [_labels(part) for part in parts]
    ids = {value for values in part_labels for value in values if isinstance(value, int)}
    names = labels.names_or_ids(source, ids, partial(_class_names, ids, file, classes, source))
    for part, values in zip(parts, part_labels, strict=True):
        for index, value in enumerate(values):
            name = _text_at(part.names, index) or f"{part.origin}#{part.first_index + index}"
            label = names.get(value) if isinstance(value, int) else value
            read_image = partial(_content, part.images, index, source.value_range)
            group = _text_at(part.groups, index)
            source.samples.append(Sample(name, label, read_image, part.split, group))
    source.classes = list(names.values())
    if not names:
        spellings.take_classes_from_labels(source)
    return source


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


def _labels(part: _Part) -> list[int | str | None]:
    for role, array in (("labels", part.labels), ("names", part.names)):
        if array is not None and len(array) not in (0, len(part.images)):
            raise FlowersError(
                f"{part.origin} has {len(part.images):,} images but {len(array):,} {role}. "
                "There must be one for each image."
            )
    if part.labels is None or not np.size(part.labels):
        return [None] * len(part.images)
    values = _regular(part.labels, part.origin).reshape(len(part.images), -1)
    if values.dtype.kind in "OSU" and values.shape[1] == 1:
        return [None if value is None else _text(value) or None for value in values[:, 0].tolist()]
    if values.shape[1] == 1 and np.array_equal(values, np.round(values.astype(float))):
        return [int(value) for value in values[:, 0].tolist()]
    is_one_hot = values.shape[1] > 1 and np.isin(values, (0, 1)).all() and values.sum(1).max() <= 1
    if is_one_hot:
        return np.where(values.any(axis=1), values.argmax(axis=1), labels.UNLABELLED).tolist()
    raise FlowersError(
        f"The labels of {part.origin} don't give one class for each image. "
        "They must be whole numbers, one-hot rows or text."
    )


def _class_names(
    ids: set[int], file: Path | None, classes: list[str] | None, source: Source
) -> dict[int, str]:
    used = sorted(ids - {labels.UNLABELLED})
    if classes and used and not file:
        names = labels.number_names(classes, used, "The array of class names")
        return labels.names_in_use(names, used, "The array of class names")
    if file and used:
        source.notes.append(f"Class names: {file}")
    return labels.name_ids(used, file)


def _text_at(array: Array | None, index: int) -> str | None:
    if array is None or not len(array):
        return None
    return _text(array[index]) or None


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
