"""Lays one thumbnail over another, and measures how well their edges then agree.

Positions run from -1 to 1 across a picture. A placement is a 2x3 affine matrix that takes a
position (x, y, 1) in the first picture to the matching position in the second.
"""

from functools import cache
from itertools import product

import numpy as np

_TILTS, _ZOOMS, _SHIFTS = (0, -20, 20), (1, 0.78, 1.28), (0, -0.18, 0.18)
_RADIUS = 0.85
"""The radius of the part that is compared. Beyond it, a tilted copy has blank corners."""
_SEARCH_SIDE, _MIDDLE_SIDE = 8, 16
_STARTS = 3
_HOPELESS = 0.5
_LEAST_OVERLAP = 0.4
_FAINTEST_SLOPE = 1.5
"""In levels of 255 a pixel. Anything fainter is mostly noise."""
_WAVES = 6
_TINY = np.float32(1e-6)


def edges(pictures: np.ndarray) -> np.ndarray:
    """A unit vector for each grey picture. It ignores brightness and contrast."""
    slopes = [np.diff(pictures, axis=axis).reshape(len(pictures), -1) for axis in (1, 2)]
    return _unit(np.hstack(slopes))


def detail(pictures: np.ndarray) -> np.ndarray:
    """About the share of each picture that has edges: under 0.3 for a shape on a plain ground."""
    sizes = np.hypot(*_slopes(_smoothed(pictures))).reshape(len(pictures), -1)
    return np.square(sizes.mean(axis=1)) / (np.square(sizes).mean(axis=1) + _TINY)


def regularity(pictures: np.ndarray) -> np.ndarray:
    """The share of each picture's edges that a few waves explain: near 1 for stripes."""
    spectra = sum(np.abs(np.fft.rfft2(slope)) ** 2 for slope in _slopes(pictures))
    powers = np.sort(np.reshape(spectra, (len(pictures), -1)))
    return powers[:, -_WAVES:].sum(axis=1) / (powers.sum(axis=1) + _TINY)


def _turned(pictures: np.ndarray) -> list[np.ndarray]:
    """The eight ways to mirror the pictures and turn them by quarters. The first is no change."""
    sides = (pictures, pictures[:, :, ::-1])
    return [np.rot90(side, turns, (1, 2)) for side in sides for turns in range(4)]


def mismatch_in_place(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of grey pictures, 1 minus the correlation of their edges, in the best of the
    eight turns. That is near 0 for a copy, and near 1 for an unrelated picture."""
    own = edges(first)
    return 1 - np.max([_dot(own, edges(other)) for other in _turned(second)], axis=0)


def mismatch_once_aligned(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The same, after also undoing a crop, a shift or a tilt."""
    placements = _search(first, second)
    # Several starts are refined a little, and only the best of them further.
    fixed, moving = (_reduced(side, _SEARCH_SIDE).repeat(_STARTS, 0) for side in (first, second))
    placements = _refine(fixed, moving, placements, steps=3)
    fixed, moving = (_reduced(side, _MIDDLE_SIDE) for side in (first, second))
    mismatches = _mismatch(fixed.repeat(_STARTS, 0), moving.repeat(_STARTS, 0), placements)
    best = _STARTS * np.arange(len(first)) + mismatches.reshape(-1, _STARTS).argmin(axis=1)
    placements = _refine(fixed, moving, placements[best], steps=3)
    mismatches = _mismatch(fixed, moving, placements)
    if (is_close := mismatches < _HOPELESS).any():
        fixed, moving = _smoothed(first[is_close]), _smoothed(second[is_close])
        placements = _refine(fixed, moving, placements[is_close], steps=1)
        mismatches[is_close] = _mismatch(fixed, moving, placements)
    return mismatches


def _search(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The best few of a coarse grid of placements, for one pair after another."""
    (shifts, shifting), (turns, turning) = _shifts(), _turns()
    own, others = (
        _centred(_reduced(side, _SEARCH_SIDE).reshape(len(side), -1) @ resampling, len(grid))
        for side, grid, resampling in ((first, shifts, shifting), (second, turns, turning))
    )
    scores = others @ own.transpose(0, 2, 1)
    pairs = np.arange(len(first))[:, None]
    chosen = np.argsort(-scores.max(axis=2), axis=1)[:, :_STARTS]
    shift = shifts[scores[pairs, chosen].argmax(axis=2).ravel()]
    placements = turns[chosen.ravel()]
    placements[:, :, 2:] = -placements[:, :, :2] @ shift[:, :, 2:]
    return placements


@cache
def _shifts() -> tuple[np.ndarray, np.ndarray]:
    return _with_resampling([[[1, 0, x], [0, 1, y]] for x, y in product(_SHIFTS, _SHIFTS)])


@cache
def _turns() -> tuple[np.ndarray, np.ndarray]:
    placements = []
    for tilt, zoom, quarters, mirror in product(_TILTS, _ZOOMS, range(4), (1, -1)):
        angle = np.radians(tilt + 90 * quarters)
        cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
        placements.append([[mirror * cos, -sin, 0], [mirror * sin, cos, 0]])
    return _with_resampling(placements)


def _with_resampling(placements: list[list[list[float]]]) -> tuple[np.ndarray, np.ndarray]:
    """The placements, and one matrix that applies them all to a small, flattened picture."""
    grid = np.array(placements, np.float32)
    pixels = np.eye(_SEARCH_SIDE**2, dtype=np.float32).reshape(-1, _SEARCH_SIDE, _SEARCH_SIDE)
    positions = np.hstack(list(grid @ _middle(_SEARCH_SIDE)[2]))
    return grid, _sample(pixels, np.broadcast_to(positions, (len(pixels), *positions.shape)))[0]


def _refine(
    fixed: np.ndarray, moving: np.ndarray, placements: np.ndarray, steps: int
) -> np.ndarray:
    """Inverse compositional Lucas-Kanade (Baker and Matthews, 2004), with a gain and an offset."""
    side = fixed.shape[1]
    rows, columns, positions = _middle(side)
    down, across = (
        slope[:, rows, columns] * (side / 2) for slope in np.gradient(fixed, axis=(1, 2))
    )
    target = fixed[:, rows, columns]
    motions = [slope * coordinate for slope in (across, down) for coordinate in positions]
    basis = np.stack([*motions, target, np.ones_like(target)], axis=1)
    for _ in range(steps):
        values, is_inside = _sample(moving, placements @ positions)
        seen = basis * is_inside[:, None]
        normal = seen @ seen.transpose(0, 2, 1)
        normal += np.eye(8, dtype=np.float32) * (1e-4 * normal + _TINY)
        fitted = np.linalg.solve(normal, seen @ values[..., None])[..., 0]
        gain = np.maximum(fitted[:, 6, None], 0.1)
        step = np.tile(np.eye(3, dtype=np.float32), (len(fixed), 1, 1))
        step[:, :2] += (fitted[:, :6] / gain).clip(-0.2, 0.2).reshape(-1, 2, 3)
        placements = placements @ np.linalg.inv(step)
    return placements


def _mismatch(fixed: np.ndarray, moving: np.ndarray, placements: np.ndarray) -> np.ndarray:
    rows, columns, positions = _middle(fixed.shape[1])
    placed = placements @ positions
    values, is_inside = _sample(moving, placed)
    is_compared = np.zeros(fixed.shape, bool)
    is_compared[:, rows, columns] = is_inside & (np.hypot(*placed.swapaxes(0, 1)) < _RADIUS)
    moved = np.zeros_like(fixed)
    moved[:, rows, columns] = values
    has_slopes = is_compared[:, :-1, :-1] & is_compared[:, 1:, :-1] & is_compared[:, :-1, 1:]
    correlation = _dot(_directions(fixed, has_slopes), _directions(moved, has_slopes))
    overlap = is_compared.sum(axis=(1, 2)) / len(rows)
    return np.where(overlap >= _LEAST_OVERLAP, 1 - correlation, 1)


def _directions(pictures: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Like `edges`, but faint texture counts as much as a strong outline. Two eggs have the same
    outline once aligned, and only a copy has the same texture."""
    down, across = _slopes(pictures)
    weights = mask / (np.sqrt(down * down + across * across) + _FAINTEST_SLOPE)
    return _unit(np.hstack([down * weights, across * weights]).reshape(len(pictures), -1))


def _slopes(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    corner = pictures[:, :-1, :-1]
    return pictures[:, 1:, :-1] - corner, pictures[:, :-1, 1:] - corner


@cache
def _middle(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels of the compared disc: their rows, their columns, and (3, pixels) positions."""
    centres = (2 * np.arange(side, dtype=np.float32) + 1) / side - 1
    rows, columns = np.nonzero(np.hypot(centres[:, None], centres) < _RADIUS)
    return rows, columns, np.stack([centres[columns], centres[rows], np.ones_like(centres[rows])])


def _sample(pictures: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bilinear values at (pictures, 2, points) positions, and which of those are in the picture."""
    side = pictures.shape[1]
    is_inside = (np.abs(positions[:, 0]) < 1) & (np.abs(positions[:, 1]) < 1)
    pixels = ((positions + 1) * (side / 2) - 0.5).clip(0, side - 1.001)
    whole = np.floor(pixels)
    across, down = (pixels - whole).swapaxes(0, 1)
    corner = (whole[:, 1] * side + whole[:, 0]).astype(np.intp)
    corner += side * side * np.arange(len(pictures))[:, None]
    flat = pictures.ravel()
    upper = flat[corner] * (1 - across) + flat[corner + 1] * across
    lower = flat[corner + side] * (1 - across) + flat[corner + side + 1] * across
    return upper * (1 - down) + lower * down, is_inside


def _reduced(pictures: np.ndarray, side: int) -> np.ndarray:
    """Blurred, and scaled down to this side."""
    matrix = _blur(pictures.shape[1], side)
    return matrix @ pictures @ matrix.T


def _smoothed(pictures: np.ndarray) -> np.ndarray:
    """Without the finest detail, which doesn't survive resampling."""
    return _reduced(pictures, pictures.shape[1])


@cache
def _blur(old: int, new: int) -> np.ndarray:
    distances = (np.arange(old) + 0.5) * new / old - (np.arange(new)[:, None] + 0.5)
    weights = np.exp(-np.square(distances / 0.7) / 2)
    weights[weights < 1e-3] = 0  # Denormal numbers would slow every product down.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _centred(values: np.ndarray, parts: int) -> np.ndarray:
    """Each row as so many unit vectors with a mean of 0."""
    vectors = values.reshape(len(values), parts, -1)
    return _unit(vectors - vectors.mean(axis=-1, keepdims=True))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(_dot(vectors, vectors))[..., None] + _TINY)


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", one, other)
