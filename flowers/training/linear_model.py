"""The Keras model behind a head. It imports Keras, so import it late.

Everything that differs between fits is a variable, so one traced model serves every fold and
every trial of a sweep.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from flowers.framework import load_keras, load_tensorflow
from flowers.settings import TrainSettings
from flowers.training.head import Examples, Head, in_blocks

keras = load_keras()
ops = keras.ops

_LABEL_SMOOTHING = 0.1
_VARIANCE_FLOOR = 0.05
"""As a share of the mean variance. It keeps near-constant features from being blown up."""
_STEPS_A_CALL = 8


class LinearModel(keras.Model):  # type: ignore[name-defined]
    """Standardise, drop out, and apply one dense layer."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.kernel = self.add_weight((classes, width), "zeros")
        self.bias = self.add_weight((classes,), "zeros")
        self.mean, self.scale, self.prior, self.dropout = (
            self.add_weight(shape, "zeros", trainable=False)
            for shape in ((width,), (width,), (classes,), ())
        )
        self.randomness = keras.random.SeedGenerator(0)
        self.built = True
        # XLA would take longer to compile so small a model than to run it.
        self.compile(
            _AdamW(name="adamw"),
            metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
            jit_compile=keras.backend.backend() == "jax",
            steps_per_execution=_STEPS_A_CALL if keras.backend.backend() == "tensorflow" else 1,
        )
        self.optimizer.build(self.trainable_variables)

    def call(self, features: Any) -> Any:
        # One dropout mask for a whole batch regularises as well as one for each image, and
        # drawing those would be most of the work.
        noise = keras.random.uniform(self.scale.shape, seed=self.randomness)
        kept = ops.cast(noise >= self.dropout, "float32") / (1 - self.dropout)
        # Standardising the kernel instead of the batch touches far fewer numbers.
        kernel = self.kernel * (self.scale * kept)
        bias = self.bias - ops.sum(kernel * self.mean, axis=1)
        logits = ops.einsum("bw,cw->bc", ops.cast(features, "float32"), kernel) + bias
        # The class frequencies explain what they can during training and are left out of the
        # head, so a rare class starts level with a common one (Menon et al., 2021).
        return logits + ops.log(self.prior + 1e-9)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        # Smoothing towards equal shares instead would make rare classes win by default.
        truth = ops.one_hot(y, self.prior.shape[0])
        targets = (1 - _LABEL_SMOOTHING) * truth + _LABEL_SMOOTHING * self.prior
        return -ops.mean(ops.sum(targets * ops.log_softmax(y_pred), axis=1))

    def restart(self, train: Examples, settings: TrainSettings, seed: int) -> None:
        for variable in (*self.trainable_variables, *self.optimizer.variables):
            variable.assign(np.zeros(variable.shape, variable.dtype))
        mean, variance = _moments(in_blocks(train.matrix, train.rows))
        counts = np.bincount(train.labels[train.rows], minlength=self.prior.shape[0])
        self.mean.assign(mean)
        self.scale.assign(1 / np.sqrt(variance + _VARIANCE_FLOOR * variance.mean() + 1e-8))
        self.prior.assign((counts / counts.sum()).astype(np.float32))
        self.dropout.assign(settings.dropout)
        self.optimizer.weight_decay.assign(settings.weight_decay)
        self.randomness.state.assign(np.array([seed, 0], self.randomness.state.dtype))

    def head(self) -> Head:
        """With the standardisation folded in."""
        kernel = np.ascontiguousarray((self.kernel.numpy() * self.scale.numpy()).T)
        bias = self.bias.numpy() - self.mean.numpy() @ kernel
        return Head(kernel, np.where(self.prior.numpy() > 0, bias, np.float32(-1e4)))


class _AdamW(keras.optimizers.AdamW):  # type: ignore[name-defined]
    def build(self, variables: list[Any]) -> None:
        if not self.built:
            self.weight_decay = self.add_variable((), name="weight_decay")
        super().build(variables)


def steps_per_epoch(train: Examples, batch_size: int) -> int:
    """Whole calls of the traced function. That also gives a tiny data set enough steps."""
    return _STEPS_A_CALL * math.ceil(len(train.rows) / (batch_size * _STEPS_A_CALL))


def batches(train: Examples, steps: int, seed: int) -> Any:
    """Endless shuffled epochs, read from the matrix as needed."""
    endless = _batches(train, steps, seed)
    if keras.backend.backend() != "tensorflow":
        return endless
    # Given a generator, Keras would read ahead without bound, and `from_generator` would undo
    # `reuse_freed_memory`.
    tf = load_tensorflow()

    def take(_: Any) -> tuple[Any, Any]:
        kinds = [train.matrix.dtype, train.labels.dtype]
        features, labels = tf.numpy_function(lambda: next(endless), [], kinds)
        features.set_shape((None, train.matrix.shape[1]))
        labels.set_shape((None,))
        return features, labels

    options = tf.data.Options()
    options.autotune.enabled = False
    dataset = tf.data.Dataset.range(1).repeat().map(tf.autograph.experimental.do_not_convert(take))
    return dataset.with_options(options)


def _batches(train: Examples, steps: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    chance = np.random.default_rng(seed)
    enough = np.tile(train.rows, math.ceil(steps / len(train.rows)))
    while True:
        for rows in np.array_split(chance.permutation(enough), steps):
            yield train.matrix[rows], train.labels[rows]


@functools.lru_cache(maxsize=1)
def shared_model(width: int, classes: int, device: str) -> LinearModel:
    return LinearModel(width, classes)


def _moments(blocks: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    number, total, squares = 0, np.float64(0), np.float64(0)
    for block in blocks:
        number += len(block)
        total = total + block.sum(axis=0, dtype=np.float64)
        squares = squares + np.square(block, out=block).sum(axis=0, dtype=np.float64)
    mean = total / number
    return np.float32(mean), np.float32(np.maximum(squares / number - mean**2, 0))  # type: ignore[return-value]
