"""The Keras model behind a head. It imports Keras, so import it late.

Everything that differs between fits is a variable, so one traced model serves every fold and
every trial of a sweep.
"""

import math
import threading
from collections.abc import Iterator

import numpy as np

from flowers.settings import FitSettings
from flowers.system import framework
from flowers.system.framework import load_keras, load_tensorflow
from flowers.system.keras_types import Dataset, Tensor, Variable
from flowers.training.head import LabelledFeatures
from flowers.training.head_layer import HeadLayer
from flowers.training.ridge import Start
from flowers.training.tasks import Task

keras = load_keras()

_STEPS_A_CALL, _FEWEST_CALLS = 8, 2
_of_this_thread = threading.local()

Batch = tuple[np.ndarray, np.ndarray]
"""Features and labels."""


class LinearModel(keras.Model):  # type: ignore[name-defined]
    def __init__(self, task: Task, width: int, classes: int) -> None:
        super().__init__()
        self.layer = HeadLayer(task, width, classes)
        self.built = True
        # XLA would take longer to compile so small a model than to run it.
        self.compile(
            _AdamW(name="adamw"),
            metrics=[task.keras_metric(classes)],
            jit_compile=framework.backend() == "jax",
            steps_per_execution=_STEPS_A_CALL if framework.backend() == "tensorflow" else 1,
        )
        self.optimizer.build(self.trainable_variables)

    def call(self, features: Tensor) -> Tensor:
        return self.layer(features)

    def compute_loss(
        self, x: Tensor, y: Tensor, y_pred: Tensor, *_: object, **__: object
    ) -> Tensor:
        return self.layer.task.keras_loss(y, y_pred)

    def restart(
        self, train: LabelledFeatures, start: Start, settings: FitSettings, seed: int
    ) -> None:
        for variable in self.optimizer.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        self.optimizer.weight_decay.assign(settings.weight_decay)
        self.layer.restart(train, start.head, start.scaling, settings.dropout, seed)


class _AdamW(keras.optimizers.AdamW):  # type: ignore[name-defined]
    """With its weight decay in a variable, so that changing it needs no new trace."""

    def build(self, variables: list[Variable]) -> None:
        if not self.built:
            self.weight_decay = self.add_variable((), name="weight_decay")
        super().build(variables)


def steps_per_epoch(train: LabelledFeatures, batch_size: int) -> int:
    """Whole calls of the traced function, and enough of them for a tiny data set to learn."""
    calls = math.ceil(len(train.rows) / (batch_size * _STEPS_A_CALL))
    return _STEPS_A_CALL * max(calls, _FEWEST_CALLS)


def batches(train: LabelledFeatures, steps: int, seed: int) -> Dataset | Iterator[Batch]:
    """Endless shuffled epochs, read from the matrix as needed."""
    endless = _batches(train, steps, seed)
    if framework.backend() != "tensorflow":
        return endless
    # Given a generator, Keras would read ahead without bound, and `from_generator` would undo
    # the command line's tuning of malloc.
    tf = load_tensorflow()

    def take(_step: Tensor) -> tuple[Tensor, Tensor]:
        kinds = [train.matrix.dtype, train.labels.dtype]
        features, labels = tf.numpy_function(lambda: next(endless), [], kinds)
        features.set_shape((None, train.matrix.shape[1]))
        labels.set_shape((None, *train.labels.shape[1:]))
        return tf.cast(features, "float32"), labels  # In the model, float16 makes oneDNN complain.

    options = tf.data.Options()
    options.autotune.enabled = False
    dataset = tf.data.Dataset.range(1).repeat().map(tf.autograph.experimental.do_not_convert(take))
    return dataset.with_options(options)


def _batches(train: LabelledFeatures, steps: int, seed: int) -> Iterator[Batch]:
    rng = np.random.default_rng(seed)
    enough = np.tile(train.rows, math.ceil(steps / len(train.rows)))
    while True:
        for rows in np.array_split(rng.permutation(enough), steps):
            yield train.matrix[rows], train.labels[rows]


def model_for_this_thread(task: Task, width: int, classes: int, device: str) -> LinearModel:
    """The one that this thread used last, if it fits. Tracing takes longer than a fit does."""
    key = (task, width, classes, device)
    if getattr(_of_this_thread, "key", None) != key:
        _of_this_thread.model = LinearModel(task, width, classes)
        _of_this_thread.key = key
    return _of_this_thread.model
