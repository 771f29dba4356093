"""A finished head as a Keras model of plain layers: features in, probabilities out."""

import numpy as np

from flowers.backbones.layers import apply
from flowers.system.framework import load_keras
from flowers.system.keras_types import Model, Tensor
from flowers.training.familiarity import LEAST_KEPT, Familiarity
from flowers.training.head import Head, Scaling
from flowers.training.tasks import Task

_TOTAL_VARIANCE = 25
"""Of the scaled features. With it, Keras's default learning rates suit further training."""


def build(task: Task, head: Head, name: str) -> Model:
    """Scaling is a layer of its own, so that the kernel bears rounding to int8, and training."""
    keras, familiarity = load_keras(), head.familiarity
    assert familiarity is not None
    width = len(head.kernel)
    scaling = Scaling(familiarity.mean, familiarity.scale * (_TOTAL_VARIANCE / width) ** 0.5)
    head = scaling.taken_out_of(head)

    features = keras.Input((width,), name="features")
    offset = -scaling.mean * scaling.scale
    scaled = keras.layers.Rescaling(scaling.scale.tolist(), offset.tolist(), name="scaled")(
        features
    )
    leads = _dense(scaled, "leads", head.kernel, head.bias - familiarity.prior, trainable=True)
    kept = keras.layers.Multiply(name="flattened")([leads, _share_kept(features, familiarity)])
    logits = keras.layers.Rescaling(1.0, familiarity.prior.tolist(), name="logits")(kept)
    return keras.Model(
        features, keras.layers.Activation(task.activation, name="activation")(logits), name=name
    )


def _share_kept(features: Tensor, familiarity: Familiarity) -> Tensor:
    """As `Familiarity.share_kept` computes it."""
    keras = load_keras()
    layers = keras.layers
    unit = layers.UnitNormalization(name="direction")(features[:, -len(familiarity.basis) :])
    place = _dense(unit, "place", familiarity.basis)
    squares = layers.Multiply(name="squares")([place, place])
    by_class = _dense(place, "nearness_by_class", familiarity.centres, familiarity.offsets)
    nearest = keras.ops.max(by_class, axis=1, keepdims=True)
    common = _dense(squares, "common_nearness", familiarity.curvatures[:, None])
    odds = layers.Add(name="nearness")([nearest, common])
    familiar = layers.Activation("sigmoid", name="familiarity")(odds)
    gain = float(familiarity.gain)
    return layers.Rescaling(gain * (1 - LEAST_KEPT), gain * LEAST_KEPT, name="share_kept")(familiar)


def _dense(x: Tensor, name: str, *weights: np.ndarray, trainable: bool = False) -> Tensor:
    layer = load_keras().layers.Dense(
        weights[0].shape[1],
        use_bias=len(weights) > 1,
        kernel_initializer="zeros",
        trainable=trainable,
        name=name,
    )
    return apply(layer, x, weights=list(weights))
