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
from flowers.settings import FitSettings
from flowers.training.head import Examples
from flowers.training.head_layer import HeadLayer
from flowers.training.ridge import Start

keras = load_keras()

_STEPS_A_CALL, _FEWEST_CALLS = 8, 2


class LinearModel(keras.Model):  # type: ignore[name-defined]
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.layer = HeadLayer(width, classes)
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
        return self.layer(features)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        return self.layer.cross_entropy(y, y_pred)

    def restart(self, train: Examples, start: Start, settings: FitSettings, seed: int) -> None:
        for variable in self.optimizer.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        self.optimizer.weight_decay.assign(settings.weight_decay)
        self.layer.restart(train, start.head, start.scaling, settings.dropout, seed)


class _AdamW(keras.optimizers.AdamW):  # type: ignore[name-defined]
    def build(self, variables: list[Any]) -> None:
        if not self.built:
            self.weight_decay = self.add_variable((), name="weight_decay")
        super().build(variables)


def steps_per_epoch(train: Examples, batch_size: int) -> int:
    """Whole calls of the traced function, and enough of them for a tiny data set to learn."""
    calls = math.ceil(len(train.rows) / (batch_size * _STEPS_A_CALL))
    return _STEPS_A_CALL * max(calls, _FEWEST_CALLS)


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
        return tf.cast(features, "float32"), labels  # In the model, float16 makes oneDNN complain.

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
