"""Rounds an export's weights to 8 bits. A runtime unpacks them on loading, and computes in float.

So the export is as fast as the float one, and its features stay close to those that the head knows.
"""

import numpy as np

from flowers.engines.rounding import round_keeping_sums

FEWEST_WEIGHTS = 17_000
"""Smaller kernels stay in float. They would save little, and are the most sensitive."""
_LARGEST = 127


def rounded(kernel: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Int8 of the same shape, and a scale for each filter along `axis`, shaped to multiply it."""
    others = tuple(other for other in range(kernel.ndim) if other != axis)
    scale = np.maximum(np.abs(kernel).max(axis=others, keepdims=True), 1e-20) / _LARGEST
    filters = np.moveaxis(kernel / scale, axis, 0)
    integers = round_keeping_sums(filters.reshape(len(filters), -1)).clip(-_LARGEST, _LARGEST)
    integers = np.moveaxis(integers.reshape(filters.shape), 0, axis)
    return integers.astype(np.int8, order="C"), scale.astype(np.float32)
