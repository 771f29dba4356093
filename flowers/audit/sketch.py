"""Short unit vectors that stand in for the features wherever images are compared."""

import math

import numpy as np

_ROWS_MEASURED, _ROWS_AT_ONCE = 1024, 128
_ROWS_FOR_DIRECTIONS = 600
_DAMPING = 2
"""A direction shrinks by the square root of this over this plus the images that lie along it."""
# The signed square root of every float16, which evens out the features' long tails.
_EVERY_FLOAT16 = np.nan_to_num(np.arange(1 << 16, dtype=np.uint16).view(np.float16)).astype(
    np.float32
)
_ROOTS = np.copysign(np.sqrt(np.abs(_EVERY_FLOAT16)), _EVERY_FLOAT16)


def sketch(matrix: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
    """Float32 (rows, width) from float16 features: standardised, and folded down to `width` with
    random signs, which keeps angles."""
    measured = _roots(matrix, evenly_spaced(rows, _ROWS_MEASURED))
    mean, variance = measured.mean(axis=0), measured.var(axis=0)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), len(variance))
    scale = signs / np.sqrt(variance + 0.05 * variance.mean() + 1e-12)
    folded = np.zeros((len(rows), min(width, len(variance))), np.float32)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        block = slice(first, first + _ROWS_AT_ONCE)
        values = _roots(matrix, rows[block])
        values -= mean
        values *= scale
        for start in range(0, len(variance), width):
            part = values[:, start : start + width]
            folded[block, : part.shape[1]] += part
    return normalise(folded)


def shrink_common_directions(points: np.ndarray) -> None:
    """Shrink, in place, what many sketches share, such as being a rose. What is left tells one
    photo from another."""
    sample = evenly_spaced(points, _ROWS_FOR_DIRECTIONS)
    eigenvalues, eigenvectors = np.linalg.eigh(sample @ sample.T)
    is_real = eigenvalues > 1e-3
    directions = sample.T @ (eigenvectors[:, is_real] / np.sqrt(eigenvalues[is_real]))
    removed = 1 - np.sqrt(_DAMPING / (_DAMPING + eigenvalues[is_real]))
    for first in range(0, len(points), _ROWS_MEASURED):
        block = points[first : first + _ROWS_MEASURED]
        block -= (block @ directions * removed) @ directions.T
    normalise(points)


def normalise(points: np.ndarray) -> np.ndarray:
    """Scale each row to unit length, in place."""
    points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None] + 1e-12
    return points


def evenly_spaced(items: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the items."""
    return items[:: math.ceil(len(items) / most)]


def _roots(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values = np.empty((len(rows), matrix.shape[1]), np.float32)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        block = slice(first, first + _ROWS_AT_ONCE)
        _ROOTS.take(matrix[rows[block]].view(np.uint16), out=values[block], mode="clip")
    return values
