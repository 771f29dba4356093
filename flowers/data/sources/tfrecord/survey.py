"""What TFRecords hold, images or not, as plain values for `flowers inspect`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from flowers.data.images import decode
from flowers.data.sources.tfrecord import example, shards
from flowers.data.sources.tfrecord.example import Example, Values
from flowers.errors import FlowersError, UnreadableImage
from flowers.system.storage import JsonObject

_LONGEST_TEXT = 200


def survey(paths: Sequence[Path], keys: Sequence[str], limit: int) -> JsonObject:
    """The features of all records, and the values of the first few."""
    kinds: dict[str, str] = {}
    lengths: dict[str, Counter[int]] = defaultdict(Counter)
    shown, number = [], 0
    for path in paths:
        for index, record in enumerate(shards.records(path)):
            features = _with_sparse(example.parse(record, f"Record {index} of {path}"))
            features = {key: parts for key, parts in features.items() if _is_chosen(key, keys)}
            for key, (_, values) in features.items():
                kinds.setdefault(key, _kind(*features[key]))
                lengths[key][len(values)] += 1
            if number < limit:
                shown.append({key: _shown(*parts) for key, parts in features.items()})
            number += 1
    if unknown := [key for key in keys if not any(_is_chosen(found, [key]) for found in kinds)]:
        raise FlowersError(
            f"No record has {', '.join(unknown)}. Leave --keys out to list them all."
        )
    summary = {
        key: {
            "type": kind,
            "records": lengths[key].total(),
            "length": [min(lengths[key]), max(lengths[key])],
        }
        for key, kind in sorted(kinds.items())
    }
    return {"shards": len(paths), "records": number, "features": summary, "examples": shown}


def _is_chosen(key: str, keys: Sequence[str]) -> bool:
    return not keys or not {key, f"{key}_index", f"{key}_value"}.isdisjoint(keys)


def _with_sparse(features: Example) -> dict[str, tuple[Values | None, Values]]:
    """Indices, or None, and values. KEY_index and KEY_value become one feature."""
    joined: dict[str, tuple[Values | None, Values]] = {
        key: (None, values) for key, values in features.items()
    }
    for key, indices in features.items():
        name = key.removesuffix("_index")
        values = features.get(f"{name}_value")
        is_pair = name not in features and values is not None and len(values) == len(indices)
        if is_pair and values is not None and example.kind_of(indices) == "int64":
            del joined[key], joined[f"{name}_value"]
            joined[name] = indices, values
    return dict(sorted(joined.items()))


def _kind(indices: Values | None, values: Values) -> str:
    return ("" if indices is None else "sparse ") + example.kind_of(values)


def _shown(indices: Values | None, values: Values) -> JsonObject:
    sparse = {} if indices is None else {"indices": _plain(indices)}
    return {
        "type": _kind(indices, values),
        "length": len(values),
        **sparse,
        "values": _plain(values),
    }


def _plain(values: Values) -> Sequence[object]:
    if isinstance(values, list):
        return [_bytes_as_text(value) for value in values]
    if values.dtype.kind == "f":  # Shortest digits; and JSON has no NaN or infinity.
        return [float(str(value)) if np.isfinite(value) else str(value) for value in values]
    return values.tolist()


def _bytes_as_text(value: bytes) -> str:
    if decode.is_image(value):
        with suppress(UnreadableImage):
            kind, height, width = decode.describe(value)
            return f"<{kind} image, {width}x{height}, {len(value):,} bytes>"
    if not example.is_readable_text(value):
        return f"<{len(value):,} bytes: {value[:8].hex(' ')} ...>"
    text = value.decode()
    return (
        text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}... ({len(value):,} bytes)"
    )
