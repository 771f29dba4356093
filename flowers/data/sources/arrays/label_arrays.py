"""Labels in an array or a list: ids, text, rows of 0 and 1, or a list of those for each image."""

import numpy as np

from flowers.data import labels
from flowers.data.labelling import StoredLabel
from flowers.data.sources.arrays.pickles import Array
from flowers.errors import FlowersError

_SEVERAL = list | tuple | set | frozenset | np.ndarray


def stored_labels(values: Array, origin: str) -> list[StoredLabel]:
    """One for each element."""
    if isinstance(values, np.ndarray) and values.ndim > 1:
        rows = values.reshape(len(values), -1).tolist()
    else:
        items = values.tolist() if isinstance(values, np.ndarray) else values
        rows = [_flat(item) if isinstance(item, _SEVERAL) else [item] for item in items]
    cleaned = [[_id_or_text(item, origin) for item in row] for row in rows]
    widths = set(map(len, cleaned))
    if widths == {1}:
        return [row[0] for row in cleaned]
    found = {item for row in cleaned for item in row}
    if len(widths) == 1 and found <= {0, 1}:
        return [tuple(place for place, flag in enumerate(row) if flag) for row in cleaned]
    # Columns of other numbers may be a coarse and a fine class, or a box.
    is_table = isinstance(values, np.ndarray) and values.dtype.kind in "iuf"
    if is_table and labels.UNLABELLED not in found:
        raise _not_labels(origin)
    return [
        tuple(item for item in row if item is not None and item != labels.UNLABELLED)
        for row in cleaned
    ]


def text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _flat(several: list | tuple | set | frozenset | np.ndarray) -> list[object]:
    return several.ravel().tolist() if isinstance(several, np.ndarray) else list(several)


def _id_or_text(item: object, origin: str) -> int | str | None:
    if hasattr(item, "__array__"):
        item = np.asarray(item).tolist()
    if isinstance(item, str | bytes):
        return text(item) or None
    if item is None or (isinstance(item, float) and np.isnan(item)):
        return None
    if isinstance(item, int) or (isinstance(item, float) and item.is_integer()):
        return int(item)
    raise _not_labels(origin)


def _not_labels(origin: str) -> FlowersError:
    return FlowersError(
        f"The labels of {origin} don't give classes. They must be whole numbers or text, rows of "
        "0 and 1, or a list of ids for each image, which may be padded with -1."
    )
