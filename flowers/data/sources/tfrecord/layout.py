"""Which features of a TFRecord data set are the image, the label and the names."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flowers.data.images import decode, pixels
from flowers.data.sources.tfrecord import tensors
from flowers.data.sources.tfrecord.example import Example, Values, is_readable_text, kind_of
from flowers.errors import FlowersError, UnreadableImage
from flowers.settings import DataSettings
from flowers.system import console

GROUP_KEY = "image/group"
COUNT_KEY = "image/class/count"
"""A record that counts its labels may have none, without being unlabelled."""
# The usual keys, in order of preference.
_IMAGE_KEYS = ("image/encoded", "image", "image_raw", "img_raw", "img", "image_bytes", "pixels")
_LABEL_KEYS = ("image/class/label", "label", "class", "target", "label_int", "labels", "class_id")
_TAG_KEYS = ("labels", "tags")
_NAME_KEYS = ("image/class/text", "label", "class", "class_name", "label_name", "label_text")
_FILE_KEYS = ("image/filename", "filename", "file_name", "image_name")
_ID_KEYS = ("id", "image_id", "image/id")
_SIDE_KEYS = (
    ("image/height", "height", "rows"),
    ("image/width", "width", "cols"),
    ("image/channels", "image/depth", "depth", "channels"),
)
_SHAPE_KEYS = ("image/shape", "shape")
_NEVER_LABELS = frozenset(("index", "idx", COUNT_KEY)).union(_ID_KEYS, *_SIDE_KEYS)
_SHORTEST_IMAGE = 64
_TENSOR = "tensor"


@dataclass(frozen=True)
class Layout:
    image_key: str
    label_keys: tuple[str, ...]
    """One feature, or one of 0 or 1 for each class."""
    name_key: str | None
    file_key: str | None
    id_key: str | None
    raw_type: str | None
    """NumPy's type of the bare pixels, or `_TENSOR`. None if the image is an encoded file."""
    shape: tuple[int, ...] | None
    """Of bare pixels, where the records don't say."""
    label_error: FlowersError | None = None

    def __str__(self) -> str:
        shape = "x".join(map(str, self.shape)) if self.shape else "shape as stored"
        image = f"bare {self.raw_type} pixels, {shape}" if self.raw_type else "encoded"
        parts = (
            f"image {self.image_key!r} ({image})",
            f"label {', '.join(map(repr, self.label_keys))}" if self.label_keys else "no label",
            self.name_key and f"class name {self.name_key!r}",
            self.file_key and f"file name {self.file_key!r}",
        )
        return ", ".join(filter(None, parts))

    def image(self, example: Example) -> bytes | np.ndarray:
        """Encoded bytes, or pixels in their stored type, channels last."""
        values = example.get(self.image_key, [])
        if not len(values):
            raise UnreadableImage(f"the record has no {self.image_key}")
        if isinstance(values, list):
            if self.raw_type is None:
                return values[0]
            if self.raw_type == _TENSOR:
                tensor = tensors.parse(values[0])
                if tensor is None:
                    raise UnreadableImage("it isn't a serialised tensor, as the others are")
                return pixels.channels_last(tensor)
            number = len(values[0]) // np.dtype(self.raw_type).itemsize
            values = np.frombuffer(values[0], self.raw_type, number)
        shape = self.shape or _stored_shape(example, values.size)
        if shape is None or math.prod(shape) != values.size:
            raise UnreadableImage(f"its {values.size:,} values don't fit {shape}; set data.shape")
        return pixels.channels_last(values.reshape(shape))

    def label(self, example: Example) -> list[object] | None:
        """The values of its label, as `label_arrays` takes them. None if the record has none."""
        if not any(key in example for key in self.label_keys):
            return None
        values = [example.get(key, []) for key in self.label_keys]
        if len(values) > 1:
            return [key for key, flag in zip(self.label_keys, values, strict=True) if any(flag)]
        return list(values[0]) if isinstance(values[0], list) else values[0].tolist()

    def id(self, example: Example) -> str | None:
        values = example.get(self.id_key or "", [])
        return text(values) if isinstance(values, list) or not len(values) else str(values[0])


def text(values: Values | None) -> str | None:
    """A feature's first value as text, if it has any."""
    if isinstance(values, list) and values:
        return values[0].decode(errors="backslashreplace") or None
    return None


def infer(examples: Sequence[Example], settings: DataSettings) -> Layout:
    """Work out the layout from a few records of each split, since one may lack the labels."""
    seen: Example = {}
    for example in examples:
        for key, values in example.items():
            if not len(seen.get(key, [])):  # The first that isn't empty stands for the feature.
                seen[key] = values
    chosen: dict[str, Sequence[str | None]] = {
        "image": [settings.image_key],
        "label": settings.label_keys,
        "name": [settings.name_key],
    }
    for role, keys in chosen.items():
        if missing := [key for key in keys if key and key not in seen]:
            raise FlowersError(
                f"data.{role}_key: there is no feature {missing[0]!r}."
                f"{console.nearest(missing[0], seen)} {_listed(seen)}"
            )
    image_key = settings.image_key or _image_key(seen)
    label_keys, label_error = tuple(settings.label_keys), None
    try:
        label_keys = label_keys or tuple(filter(None, [_label_key(seen, image_key)]))
        _require_flags(label_keys, examples)
    except FlowersError as error:
        label_error = error
    has_ids = len(label_keys) == 1 and kind_of(seen[label_keys[0]]) != "bytes"
    name_key = settings.name_key or (_first(_NAME_KEYS, seen, _has_text) if has_ids else None)
    with_image = [example for example in examples if len(example.get(image_key, []))]
    raw_type, shape = _pixel_format(with_image, image_key, settings)
    file_key = _first(_FILE_KEYS, seen, _is_text)
    id_key = _first(_ID_KEYS, seen, lambda values: len(values) == 1)
    return Layout(image_key, label_keys, name_key, file_key, id_key, raw_type, shape, label_error)


def _require_flags(keys: Sequence[str], examples: Sequence[Example]) -> None:
    for key in keys if len(keys) > 1 else ():
        if any(list(example.get(key, [])) not in ([], [0], [1]) for example in examples):
            raise FlowersError(
                f"data.label_key lists features that are 0 or 1, and {key!r} isn't. Leave it out."
            )


def _is_detection(example: Example) -> bool:
    return any(key.startswith(("image/object/", "objects/")) for key in example)


def _listed(seen: Example) -> str:
    return f"The records have: {console.first_few(sorted(seen), 30)}."


def _first(keys: Sequence[str], seen: Example, fits: Callable[[Values], bool]) -> str | None:
    return next((key for key in keys if key in seen and fits(seen[key])), None)


def _is_text(values: Values) -> bool:
    return isinstance(values, list) and len(values) == 1


def _has_text(values: Values) -> bool:
    return isinstance(values, list) and len(values) > 0


def _could_be_pixels(values: Values) -> bool:
    if isinstance(values, list):
        is_long = len(values) == 1 and len(values[0]) >= _SHORTEST_IMAGE
        return is_long and not is_readable_text(values[0])
    return values.dtype.kind == "f" and len(values) >= _SHORTEST_IMAGE


def _image_key(seen: Example) -> str:
    if usual := _first(_IMAGE_KEYS, seen, lambda values: len(values) > 0):
        return usual
    texts = {key: values[0] for key, values in seen.items() if _is_text(values)}
    candidates = [key for key, content in texts.items() if decode.is_image(content)]
    if not candidates:
        # Bare pixels show only in being the one long feature.
        long = [key for key, values in seen.items() if _could_be_pixels(values)]
        candidates = long if len(long) == 1 else []
    if len(candidates) == 1:
        return candidates[0]
    problem = "several image features" if candidates else "no image feature"
    raise FlowersError(f"Found {problem}. {_listed(seen)} Name the image with data.image_key.")


def _label_key(seen: Example, image_key: str) -> str | None:
    if usual := _first(_LABEL_KEYS, seen, lambda values: kind_of(values) != "bytes"):
        return usual
    if _is_detection(seen):
        raise FlowersError(
            "These records are object detection data: they have boxes, and no label for the whole "
            "image. Crop the boxes into a folder per class to train a classifier on them."
        )
    integers = [
        key
        for key, values in seen.items()
        if kind_of(values) == "int64"
        and len(values) == 1
        and key not in {*_NEVER_LABELS, image_key}
    ]
    # A text label is surer than a stray integer, and names the same classes.
    named = _first((*_NAME_KEYS, *_TAG_KEYS), seen, _has_text)
    if named:
        return next((key for key in integers if "label" in key or "class" in key), named)
    if len(integers) > 1:
        raise FlowersError(
            f"Any of {', '.join(integers)} could be the label. Choose one with data.label_key."
        )
    return integers[0] if integers else None


def _pixel_format(
    examples: Sequence[Example], key: str, settings: DataSettings
) -> tuple[str | None, tuple[int, ...] | None]:
    """`Layout.raw_type` and `Layout.shape`."""
    if not examples:
        return None, None
    shape = tuple(settings.shape) if settings.shape else None
    values = examples[0][key]
    if isinstance(values, list):
        contents = [bytes(example[key][0]) for example in examples]
        if key == _IMAGE_KEYS[0] and "image/format" in examples[0]:
            if (text(examples[0]["image/format"]) or "").lower() != "raw":
                return None, None
        elif any(map(decode.is_image, contents)):
            return None, None
        if tensors.parse(contents[0]) is not None:
            return _TENSOR, None
        raw_type = _raw_type(contents)
        size = np.dtype(raw_type).itemsize
        rows = [np.frombuffer(content, raw_type, len(content) // size) for content in contents]
    else:
        raw_type, rows = values.dtype.name, [np.asarray(example[key]) for example in examples]
    length = len(rows[0])
    if shape is None and _stored_shape(examples[0], length) is None:
        shape = pixels.square_shape(np.array([row for row in rows if len(row) == length]))
        if shape is None:
            raise FlowersError(
                f"The feature {key!r} isn't an encoded image, and its {length:,} values make no "
                "square one. Give its height, width and channels, as in data.shape=[480,640,3]"
            )
    return raw_type, shape


def _raw_type(contents: list[bytes]) -> str:
    """Bytes are of a wider type if, read as such, all values are of a size that pixels have."""
    for name in ("int64", "int32", "uint16"):
        if all(len(content) % np.dtype(name).itemsize == 0 for content in contents):
            numbers = np.frombuffer(b"".join(contents), name)
            if numbers.any() and numbers.min() >= 0 and numbers.max() <= 255:
                return name
    for name in ("float32", "float64"):
        if all(len(content) % np.dtype(name).itemsize == 0 for content in contents):
            sizes = np.abs(np.frombuffer(b"".join(contents), name))
            sizes = sizes[sizes != 0]
            if sizes.size and sizes.min() > 1e-10 and sizes.max() < 300:
                return name
    return "uint8"


def _stored_shape(example: Example, length: int) -> tuple[int, ...] | None:
    def numbers(keys: Sequence[str]) -> list[int]:
        key = _first(keys, example, lambda values: kind_of(values) == "int64")
        return [int(number) for number in example[key]] if key else []

    shape = numbers(_SHAPE_KEYS) or [side for keys in _SIDE_KEYS for side in numbers(keys)[:1]]
    if len(shape) < 2 or min(shape) < 1:
        return None
    return (*shape, length // math.prod(shape)) if len(shape) == 2 else tuple(shape)
