"""Samples from whatever is handed in for prediction."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from flowers.data import arrays, decode, files, pixels
from flowers.data.samples import Sample
from flowers.data.sources import open_source
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import DataSettings
from flowers.storage import user_path


def gather(given: Any, settings: DataSettings) -> list[Sample]:
    """Among several inputs, one that can't be opened becomes an unreadable sample."""
    if isinstance(given, np.ndarray) and not _is_one_image(given):
        return arrays.from_memory({"images": given}, settings).samples
    items = list(given) if isinstance(given, list | tuple | Iterator) else [given]
    if items and all(isinstance(item, np.ndarray) for item in items):
        return arrays.from_memory({"images": items}, settings).samples
    samples = []
    for index, item in enumerate(items):
        if not isinstance(item, str | os.PathLike):
            samples.append(Sample(f"images#{index}", None, partial(_in_memory, item)))
            continue
        try:
            samples += _from_path(os.fspath(item), settings, is_alone=len(items) == 1)
        except FlowersError as error:
            if len(items) == 1:
                raise
            samples.append(Sample(os.fspath(item), None, partial(_fail, str(error))))
    return samples


def _is_one_image(array: np.ndarray) -> bool:
    """Three axes are a stack of grey images, unless one of the outer two can be colour."""
    return pixels.is_image_shape(array.shape)


def _from_path(text: str, settings: DataSettings, is_alone: bool) -> list[Sample]:
    path = user_path(text)
    if path.is_file() and decode.has_image_suffix(text):
        return [Sample(text, None, partial(decode.read_file, path))]
    source = open_source(text, settings)
    source.announce()
    is_glob = not path.exists()
    if source.kind != "directory" or not (is_glob or (path.is_dir() and not is_alone)):
        return source.samples
    root = files.fixed_part(path)[0] if is_glob else path
    return [replace(one, name=(root / one.name).as_posix()) for one in source.samples]


def _in_memory(item: object) -> bytes | np.ndarray:
    if isinstance(item, Image.Image):
        return np.atleast_3d(np.asarray(decode.as_shown(item.copy())))
    if isinstance(item, np.ndarray):
        return arrays.from_memory({"images": [item]}, DataSettings()).samples[0].read()
    if isinstance(item, bytes):
        return item
    raise UnreadableImage(f"a {type(item).__name__} isn't a path, an array or an image")


def _fail(reason: str) -> bytes:
    raise UnreadableImage(reason)
