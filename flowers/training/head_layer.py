"""The head as a Keras layer that can be trained. It imports Keras, so import it late."""

from typing import Any

import numpy as np

from flowers.framework import load_keras
from flowers.training.head import Examples, Head, Scaling
from flowers.training.ridge import RARE_CLASS_CORRECTION

keras = load_keras()
ops = keras.ops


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
        # The class frequencies explain part of the labels during training, and that part is left
        # out of the head, which helps rare classes (Menon et al., 2021).
        return logits + RARE_CLASS_CORRECTION * ops.log(self.prior + 1e-30)

    def cross_entropy(self, labels: Any, logits: Any) -> Any:
        truth = ops.one_hot(labels, self.prior.shape[0])
        return -ops.mean(ops.sum(truth * ops.log_softmax(logits), axis=1))

    def restart(
        self, train: Examples, start: Head, scaling: Scaling, dropout: float, seed: int
    ) -> None:
        sizes, start = train.class_sizes(self.prior.shape[0]), scaling.taken_out_of(start)
        self.kernel.assign(np.float32(start.kernel.T))
        self.bias.assign(np.float32(start.bias))
        self.mean.assign(scaling.mean)
        self.scale.assign(scaling.scale)
        self.prior.assign((sizes / sizes.sum()).astype(np.float32))
        self.dropout.assign(dropout)
        self.randomness.state.assign(np.array([seed, 0], self.randomness.state.dtype))

    def head(self) -> Head:
        """With the standardisation folded in. It never predicts a class that it hasn't seen."""
        scaling = Scaling(self.mean.numpy(), self.scale.numpy())
        head = scaling.folded_into(Head(self.kernel.numpy().T, self.bias.numpy()))
        return Head(head.kernel, np.where(self.prior.numpy() > 0, head.bias, np.float32(-1e4)))
