"""The head as a Keras layer that can be trained. It imports Keras, so import it late."""

import numpy as np

from flowers.system.framework import load_keras
from flowers.system.keras_types import Tensor
from flowers.training.head import Head, LabelledFeatures, Scaling
from flowers.training.tasks import Task

keras = load_keras()
ops = keras.ops


class HeadLayer(keras.layers.Layer):  # type: ignore[name-defined]
    """Standardise, drop out, and apply one dense layer."""

    def __init__(self, task: Task, width: int, classes: int) -> None:
        super().__init__(dtype="float32")
        self.task = task
        self.kernel = self.add_weight((classes, width), "zeros")
        self.bias = self.add_weight((classes,), "zeros")
        self.mean = self.add_weight((width,), "zeros", trainable=False)
        self.scale = self.add_weight((width,), "zeros", trainable=False)
        self.class_shares = self.add_weight((classes,), "zeros", trainable=False)
        self.dropout = self.add_weight((), "zeros", trainable=False)
        self.randomness = keras.random.SeedGenerator(0)
        self.built = True

    def call(self, features: Tensor) -> Tensor:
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
        return logits + self.task.keras_prior_logits(self.class_shares)

    def restart(
        self, train: LabelledFeatures, start: Head, scaling: Scaling, dropout: float, seed: int
    ) -> None:
        """Set every variable, so that one layer can serve one fit after another."""
        sizes = train.class_sizes(classes=len(start.bias))
        start = scaling.taken_out_of(start)
        self.kernel.assign(np.float32(start.kernel.T))
        self.bias.assign(np.float32(start.bias))
        self.mean.assign(scaling.mean)
        self.scale.assign(scaling.scale)
        self.class_shares.assign((sizes / sizes.sum()).astype(np.float32))
        self.dropout.assign(dropout)
        self.randomness.state.assign(np.array([seed, 0], self.randomness.state.dtype))

    def head(self) -> Head:
        """With the standardisation folded in. It never predicts a class that it hasn't seen."""
        scaling = Scaling(self.mean.numpy(), self.scale.numpy())
        head = scaling.folded_into(Head(self.kernel.numpy().T, self.bias.numpy()))
        return Head(
            head.kernel, np.where(self.class_shares.numpy() > 0, head.bias, np.float32(-1e4))
        )
