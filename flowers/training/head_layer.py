"""The head as a Keras layer that can be trained. It imports Keras, so import it late."""

import math
from typing import Any

import numpy as np

from flowers.framework import load_keras
from flowers.training.head import Examples, Head

keras = load_keras()
ops = keras.ops

_LABEL_SMOOTHING = 0.1
_MOST_ROWS_MEASURED = 1024
_VARIANCE_FLOOR = 0.05
"""As a share of the mean variance. It keeps near-constant features from being blown up."""


class HeadLayer(keras.layers.Layer):  # type: ignore[name-defined]
    """Standardise, drop out, and apply one dense layer."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(dtype="float32")
        self.kernel = self.add_weight((classes, width), "zeros")
        self.bias = self.add_weight((classes,), "zeros")
        self.mean, self.scale, self.prior, self.dropout = (
            self.add_weight(shape, "zeros", trainable=False)
            for shape in ((width,), (width,), (classes,), ())
        )
        self.randomness = keras.random.SeedGenerator(0)
        self.built = True

    def call(self, features: Any) -> Any:
        # One dropout mask for a whole batch regularises as well as one for each image, and
        # drawing those would be most of the work.
        noise = keras.random.uniform(self.scale.shape, seed=self.randomness)
        kept = ops.cast(noise >= self.dropout, "float32") / (1 - self.dropout)
        # Standardising the kernel instead of the batch touches far fewer numbers.
        kernel = self.kernel * (self.scale * kept)
        bias = self.bias - ops.sum(kernel * self.mean, axis=1)
        logits = ops.einsum("bw,cw->bc", features, kernel) + bias
        # The class frequencies explain what they can during training and are left out of the
        # head, so a rare class starts level with a common one (Menon et al., 2021).
        return logits + ops.log(self.prior + 1e-9)

    def smoothed_loss(self, labels: Any, logits: Any) -> Any:
        # Smoothing towards equal shares instead would make rare classes win by default.
        truth = ops.one_hot(labels, self.prior.shape[0])
        targets = (1 - _LABEL_SMOOTHING) * truth + _LABEL_SMOOTHING * self.prior
        return -ops.mean(ops.sum(targets * ops.log_softmax(logits), axis=1))

    def restart(
        self, train: Examples, dropout: float, seed: int, start: Head | None = None
    ) -> None:
        """Standardise by these examples, and begin as `start`, or else at zero."""
        some = train.rows[:: math.ceil(len(train.rows) / _MOST_ROWS_MEASURED)]
        features = train.matrix[some].astype(np.float32)
        mean, variance = features.mean(axis=0), features.var(axis=0)
        scale = 1 / np.sqrt(variance + _VARIANCE_FLOOR * variance.mean() + 1e-8)
        counts = np.bincount(train.labels[train.rows], minlength=self.prior.shape[0])
        start = start or Head(np.zeros(self.kernel.shape[::-1]), np.zeros(self.bias.shape))
        self.kernel.assign(np.float32(start.kernel.T / scale))
        self.bias.assign(np.float32(start.bias + mean @ start.kernel))
        self.mean.assign(mean)
        self.scale.assign(scale)
        self.prior.assign((counts / counts.sum()).astype(np.float32))
        self.dropout.assign(dropout)
        self.randomness.state.assign(np.array([seed, 0], self.randomness.state.dtype))

    def head(self) -> Head:
        """With the standardisation folded in."""
        kernel = np.ascontiguousarray((self.kernel.numpy() * self.scale.numpy()).T)
        bias = self.bias.numpy() - self.mean.numpy() @ kernel
        return Head(kernel, np.where(self.prior.numpy() > 0, bias, np.float32(-1e4)))
