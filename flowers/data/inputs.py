"""Samples from whatever is handed in for prediction."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from flowers.data import deep_files
from flowers.data.images import decode, pixels
from flowers.data.images.pixels import KeptRange, TrainedPixels
from flowers.data.samples import Sample, Source
from flowers.data.sources import files
from flowers.data.sources.arrays import reader as arrays
from flowers.data.sources.opening import Use, open_source
from flowers.data.sources.tables import frames
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import DataSettings
from flowers.system import console, urls
from flowers.system.storage import user_path

_LIKE_COLOURS, _UNRELATED = 0.45, 0.3
"""How well the edges of two planes correlate in one colour photo, and between two pictures."""


def gather(given: object, settings: DataSettings, trained: TrainedPixels) -> list[Sample]:
    """The samples of all inputs. Among several, one that can't be opened is an unreadable one."""
    if frames.is_frame(given):
        return open_source(given, settings, Use(trained, needs_labels=False)).samples
    kept = trained.value_range
    items = _items(given, trained)
    if isinstance(items, np.ndarray) or (items and all(map(_is_array, items))):
        return _from_arrays(items, settings, kept)
    samples = []
    for index, item in enumerate(items):
        if not isinstance(item, str | os.PathLike):
            read = partial(_in_memory, item, settings, trained)
            samples.append(Sample(f"images#{index}", None, read))
            continue
        try:
            samples += _from_path(os.fspath(item), settings, trained, is_alone=len(items) == 1)
        except FlowersError as error:
            if len(items) == 1:
                raise
            samples.append(Sample(os.fspath(item), None, partial(_fail, str(error))))
    return samples


def _items(given: object, trained: TrainedPixels) -> list[object] | np.ndarray:
    """One element for each input. A pandas Series or a tensor counts as an array."""
    if _is_array(given):
        array = np.atleast_1d(np.asarray(given))
        if array.dtype.kind not in "OSU":
            return [array] if _is_one_image(array, trained) else array
        if array.size != len(array):
            raise FlowersError(
                f"Can't predict from a table of shape {array.shape}. Give its column of paths."
            )
        return array.ravel().tolist()
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        return list(given)
    return [given]


def _is_array(item: object) -> bool:
    return hasattr(item, "__array__") and not isinstance(item, str | bytes)


def _is_one_image(array: np.ndarray, trained: TrainedPixels) -> bool:
    """(3, height, width) could be one colour image or three grey ones, and so with 4."""
    if not pixels.is_channels_first(array.shape) or len(array) == 1 or trained.is_channels_first:
        return pixels.is_image_shape(array.shape)
    if trained.is_greyscale:
        return False
    likeness = _likeness_of_planes(array)
    if _UNRELATED < likeness < _LIKE_COLOURS:
        raise FlowersError(
            f"An array of shape {array.shape} could be one colour image or {len(array)} greyscale "
            "ones. Pass [array] for one image, or list(array) for several."
        )
    return likeness >= _LIKE_COLOURS


def _likeness_of_planes(array: np.ndarray) -> float:
    """The middle one of the correlations between the edges of the first three planes."""
    planes = np.nan_to_num(array[:3].astype(np.float64))
    edges = np.hypot(np.diff(planes, axis=1)[:, :, 1:], np.diff(planes, axis=2)[:, 1:])
    if not edges.any():
        return 1.0
    edges = edges.reshape(3, -1) - edges.mean(axis=(1, 2))[:, None]
    edges /= np.linalg.norm(edges, axis=1, keepdims=True) + 1e-12
    return float(np.median((edges @ edges.T)[np.triu_indices(3, 1)]))


def _from_arrays(
    images: list[object] | np.ndarray, settings: DataSettings, kept: KeptRange | None
) -> list[Sample]:
    source = arrays.from_memory({"images": images}, settings)
    source.settle_range(settings.value_range, kept)
    # A model is called again and again, so it speaks only of a range that surprises.
    for warning in source.warnings:
        console.warn(warning)
    return source.samples


def _from_path(
    text: str, settings: DataSettings, trained: TrainedPixels, is_alone: bool
) -> list[Sample]:
    path = user_path(text)
    if path.is_file() and decode.has_image_suffix(text):
        return [_one_file(Sample(text, None, partial(decode.read_file, path)), settings, trained)]
    source = open_source(text, settings, Use(trained, needs_labels=False))
    source.announce()
    is_glob = not (path.exists() or urls.is_url(text))
    names_need_folder = is_glob or (path.is_dir() and not is_alone)
    if source.kind != "directory" or not names_need_folder:
        return source.samples
    root = files.fixed_part(path)[0] if is_glob else path
    return [replace(one, name=(root / one.name).as_posix()) for one in source.samples]


def _one_file(sample: Sample, settings: DataSettings, trained: TrainedPixels) -> Sample:
    source = Source("directory", [sample])
    deep_files.settle_range(source, settings.value_range, trained)
    for warning in source.warnings:
        console.warn(warning)
    return source.samples[0]


def _in_memory(item: object, settings: DataSettings, trained: TrainedPixels) -> bytes | np.ndarray:
    has_range = bool(settings.value_range or trained.value_range)
    if isinstance(item, Image.Image) and not (has_range and decode.is_deep(item)):
        return np.atleast_3d(np.asarray(decode.as_shown(item.copy())))
    if isinstance(item, Image.Image) or _is_array(item):
        return _from_arrays([np.asarray(item)], settings, trained.value_range)[0].read()
    if isinstance(item, bytes):
        return _one_file(Sample("", None, lambda: item), settings, trained).read()
    raise UnreadableImage(f"a {type(item).__name__} isn't a path, an array or an image")


def _fail(reason: str) -> bytes:
    raise UnreadableImage(reason)
