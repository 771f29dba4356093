"""The Keras model that fine-tuning trains. It imports Keras, so import it late."""

from contextlib import nullcontext

import numpy as np

from flowers.engines import compiling, memory
from flowers.engines.engine import MIXED_FLOAT16
from flowers.system.framework import load_keras, on_device
from flowers.system.keras_types import Model, Tensor, Variable
from flowers.training.finetune.optimizer import FilterAdam, step_sizes_by_filter
from flowers.training.head_layer import HeadLayer
from flowers.training.tasks import Score

keras = load_keras()

_OUT_OF_MEMORY = "Fine-tuning ran out of memory. Start a new run with a lower train.batch_size."


class TunedModel(keras.Model):  # type: ignore[name-defined]
    def __init__(
        self,
        top: Model,
        layer: HeadLayer,
        weight_decay: float,
        policy: str,
        device: str,
        is_long_job: bool,
    ) -> None:
        super().__init__(dtype="float32")
        self.top, self.layer = top, layer
        self._device_name, self._has_stepped = device, False
        self.built = True
        head_variables = {id(variable) for variable in layer.trainable_variables}
        step_sizes = [
            1.0 if id(variable) in head_variables else step_sizes_by_filter(variable)
            for variable in self.trainable_variables
        ]
        optimizer = FilterAdam(step_sizes, weight_decay)
        if policy == MIXED_FLOAT16:
            optimizer = keras.optimizers.LossScaleOptimizer(
                optimizer, initial_scale=2.0**10, name="loss_scaling"
            )
        self.compile(
            optimizer,
            metrics=[layer.task.keras_metric(layer.bias.shape[0])],
            jit_compile=compiling.should_compile(device, is_long_job),
        )
        self.optimizer.build(self.trainable_variables)

    def call(self, inputs: Tensor) -> Tensor:
        # In a user's network, `training` would move statistics and draw unsaved random numbers.
        return self.layer(self.top(keras.ops.cast(inputs, "float32"), training=False))

    def compute_loss(
        self, x: Tensor, y: Tensor, y_pred: Tensor, *_: object, **__: object
    ) -> Tensor:
        return self.layer.task.keras_loss(y, y_pred)

    def step(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> Score:
        first_call = compiling.first_call(self._device_name, self.jit_compile)
        with (
            memory.explained(_OUT_OF_MEMORY),
            on_device(self._device_name),
            nullcontext() if self._has_stepped else first_call,
        ):
            self.optimizer.learning_rate = rate
            self.reset_metrics()
            logs = self.train_on_batch(inputs, labels, return_dict=True)
        self._has_stepped = True
        return Score(float(logs[self.layer.task.figure]), float(logs["loss"]))

    def state(self) -> list[Variable]:
        """The trained weights of the backbone, then all else that the next step depends on."""
        return [*self.top.trainable_variables, *self.layer.variables, *self.optimizer.variables]
