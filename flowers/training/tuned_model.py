"""The Keras model that fine-tuning trains. It imports Keras, so import it late."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from flowers import console
from flowers.errors import FlowersError
from flowers.features.batches import is_out_of_memory
from flowers.features.replicas import Replicas
from flowers.framework import load_keras
from flowers.training.head import Score
from flowers.training.head_layer import HeadLayer

keras = load_keras()
ops = keras.ops

_USUAL_WEIGHT, _LARGEST_STEP = 0.02, 3


class TunedModel(keras.Model):  # type: ignore[name-defined]
    def __init__(
        self, top: Any, layer: HeadLayer, weight_decay: float, policy: str, replicas: Replicas
    ) -> None:
        super().__init__(dtype="float32")
        self.top, self.layer, self._replicas = top, layer, replicas
        self.built, self._has_stepped = True, False
        of_head = set(map(id, layer.trainable_variables))
        steps = [1.0 if id(one) in of_head else _step(one) for one in self.trainable_variables]
        optimizer = _Adam(steps, weight_decay)
        if policy == "mixed_float16":
            optimizer = _LossScaling(optimizer, replicas)
        self.compile(
            optimizer,
            metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
            jit_compile=replicas.should_compile(),
        )
        self.optimizer.build(self.trainable_variables)
        # That builds the metrics, which Keras can't do from a batch that is spread over replicas.
        self.compute_metrics(None, ops.zeros((1,), "int32"), ops.zeros((1, *layer.bias.shape)))

    def call(self, inputs: Any) -> Any:
        return self.layer(self.top(ops.cast(inputs, "float32")))

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        return self.layer.cross_entropy(y, y_pred) / self._replicas.count

    def step(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> Score:
        try:
            with self._replicas.scope(), nullcontext() if self._has_stepped else console.silenced():
                self.optimizer.learning_rate = rate
                self.reset_metrics()
                spread = map(self._replicas.spread, (inputs, labels))
                logs = self.train_on_batch(*spread, return_dict=True)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise FlowersError(
                "Fine-tuning ran out of memory. Start a new run with a lower train.batch_size."
            ) from error
        self._has_stepped = True
        return Score(float(logs["accuracy"]), float(logs["loss"]))

    def state(self) -> list[Any]:
        return [*self.top.trainable_variables, *self.layer.variables, *self.optimizer.variables]


def _step(variable: Any) -> np.ndarray:
    """A filter's steps go by its size, since a folded normalisation gives it an arbitrary one."""
    weights = variable.numpy()
    fan_in = tuple(range(weights.ndim - 1)) or None
    size = np.sqrt(np.square(weights).mean(axis=fan_in))
    return np.minimum(size / _USUAL_WEIGHT, _LARGEST_STEP).astype(np.float32)


class _LossScaling(keras.optimizers.LossScaleOptimizer):  # type: ignore[name-defined]
    def __init__(self, inner: Any, replicas: Replicas) -> None:
        super().__init__(inner, initial_scale=2.0**10, name="loss_scaling")
        self._average = replicas.average

    def apply(self, gradients: Any, variables: Any = None) -> None:
        # Keras looks for an overflow only on the first replica, so share them before it does.
        super().apply(self._average(list(gradients)), variables)


class _Adam(keras.optimizers.Adam):  # type: ignore[name-defined]
    """AdamW with a size of step for each filter, which also keeps each filter's sum."""

    def __init__(self, steps: list[Any], weight_decay: float) -> None:
        super().__init__(name="adam", weight_decay=weight_decay or None)
        self._steps = tuple(steps)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, count = self._get_variable_index(variable), ops.cast(self.iterations + 1, "float32")
        mean, square = self._momentums[index], self._velocities[index]
        self.assign_add(mean, ops.subtract(gradient, mean) * (1 - self.beta_1))
        self.assign_add(square, ops.subtract(ops.square(gradient), square) * (1 - self.beta_2))
        direction = ops.multiply(mean, ops.rsqrt(ops.add(square, 1e-16)))
        if len(variable.shape) == 4:
            # After a ReLU all inputs are positive, so a change common to a filter's weights moves
            # its output far. A live batch norm would undo that; here it is left out.
            direction = direction - ops.mean(direction, axis=(0, 1, 2))
        unbiased = ops.sqrt(1 - ops.power(self.beta_2, count)) / (1 - ops.power(self.beta_1, count))
        step = ops.convert_to_tensor(self._steps[index], "float32")
        self.assign_sub(variable, direction * ops.multiply(learning_rate, unbiased * step))
