"""Learns what is familiar from the training images alone."""

import numpy as np

from flowers.backbones.architecture import USUAL_WAY_TO_UNRELATED
from flowers.training.familiarity import Familiarity, Nearness, directions, share_at
from flowers.training.head import LabelledFeatures, Scaling
from flowers.training.ridge import some_of_each_class

_MOST_IMAGES, _FEWEST_IMAGES, _RANK = 600, 4, 128
_FOLDS, _FOLDS_OF_FEW, _FEW = 3, 8, 200
_EDGE, _SOFTNESS = 1.15, 0.2
"""Where logits are halved, and how gradually, in steps from the median to the furthest tenth."""
_DOUBT = 20
"""So many steps over the number of images are added to the edge, which few images place badly."""
_CERTAIN = 50


def fit_familiarity(
    train: LabelledFeatures, classes: int, width: int, least_way: float = USUAL_WAY_TO_UNRELATED
) -> Familiarity:
    """From the last `width` features.

    The edge lies at least `least_way` towards unrelated pictures, to spare data that is much alike.
    """
    # A copy would vouch for its original.
    rows = some_of_each_class(train.distinct_rows(), train, _MOST_IMAGES)
    features, strata = train.matrix[rows, -width:].astype(np.float32), train.strata_of(rows)
    nearness = _fit(features, strata)
    slope, shift, gain = 0.0, float(_CERTAIN), 1.0
    if len(rows) >= _FEWEST_IMAGES:
        held_out = _held_out(features, strata)
        usual, low = np.quantile(held_out, [0.5, 0.1])
        # With their features shuffled, the training images stand for unrelated pictures.
        shuffled = np.random.default_rng(0).permutation(features[:100], axis=1)
        way = max(usual - np.median(nearness.of(shuffled)), 1)
        step = max(usual - low, 0.01 * way)
        edge = usual - max((_EDGE + _DOUBT / max(len(rows), _DOUBT)) * step, least_way * way)
        slope = 1 / (_SOFTNESS * step)
        shift = -slope * edge
        gain = 1 / share_at(slope * held_out + shift).mean()
    scaling = Scaling.standardising(train)
    arrays = {
        "basis": nearness.basis,
        "centres": slope * nearness.centres,
        "offsets": slope * nearness.offsets + shift,
        "curvatures": slope * nearness.curvatures,
        "gain": gain,
        "prior": train.task.unfamiliar_logits(train.class_sizes(classes), len(train.rows)),
        "mean": scaling.mean,
        "scale": scaling.scale,
    }
    return Familiarity(**{name: np.asarray(value, np.float32) for name, value in arrays.items()})


def _held_out(features: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Each image's nearness to a fit without it. To a fit with it, every image is close."""
    number = min(len(features), _FOLDS_OF_FEW if len(features) < _FEW else _FOLDS)
    folds = np.argsort(np.argsort(strata, kind="stable")) % number
    return np.concatenate(
        [
            _fit(features[folds != fold], strata[folds != fold]).of(features[folds == fold])
            for fold in range(number)
        ]
    )


def _fit(features: np.ndarray, strata: np.ndarray) -> Nearness:
    """The classes share a covariance: a floor, and more along the strongest directions."""
    units = directions(features)
    mean = units.mean(axis=0)
    centred = units - mean
    floor = float(np.square(centred).mean()) + 1e-7
    strengths, mixtures = np.linalg.eigh(centred @ centred.T)
    strong = np.flatnonzero(strengths > 1e-4 * strengths[-1] + 1e-9)[-_RANK:]
    basis = centred.T @ (mixtures[:, strong] / np.sqrt(strengths[strong]))

    places = centred @ basis
    present, members = np.unique(strata, return_inverse=True)
    centres = np.stack([places[members == index].mean(axis=0) for index in range(len(present))])
    deviations = places - centres[members]
    variances, turn = np.linalg.eigh(deviations.T @ deviations / len(places))
    basis, variances = basis @ turn, variances.clip(0) + floor
    origin = mean @ basis
    centres = centres @ turn + origin

    # For a unit vector u with q = u @ basis, the squared distance to a class is
    #   sum((q - centre)**2 / variances) + (|u - mean|**2 - |q - origin|**2) / floor.
    # The mean joins the basis, since |u - mean|**2 = 1 - 2 * u @ mean + |mean|**2.
    linear = 2 * centres / variances - 2 * origin / floor
    constant = (centres**2 / variances).sum(axis=1) + (1 + mean @ mean - origin @ origin) / floor
    return Nearness(
        basis=np.column_stack([basis, mean]),
        centres=np.vstack([linear.T, np.full(len(present), 2 / floor)]),
        offsets=-constant,
        curvatures=np.append(1 / floor - 1 / variances, 0),
    )
