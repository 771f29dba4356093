"""The Keras model that fine-tuning trains. It imports Keras, so import it late."""

from contextlib import nullcontext

import numpy as np

from flowers.engines.batches import is_out_of_memory
from flowers.engines.engine import MIXED_FLOAT16
from flowers.engines.replicas import Replicas
from flowers.errors import FlowersError
from flowers.system import process
from flowers.system.framework import load_keras
from flowers.system.keras_types import Model, Tensor, Variable
from flowers.training.finetune.optimizers import FilterAdam, LossScaling, step_sizes_by_filter
from flowers.training.head_layer import HeadLayer
from flowers.training.tasks import Score

keras = load_keras()
ops = keras.ops


class TunedModel(keras.Model):  # type: ignore[name-defined]
    def __init__(
        self, top: Model, layer: HeadLayer, weight_decay: float, policy: str, replicas: Replicas
    ) -> None:
        super().__init__(dtype="float32")
        self.top, self.layer, self._replicas = top, layer, replicas
        self._has_stepped = False
        self.built = True
        head_variables = {id(variable) for variable in layer.trainable_variables}
        step_sizes = [
            1.0 if id(variable) in head_variables else step_sizes_by_filter(variable)
            for variable in self.trainable_variables
        ]
        optimizer = FilterAdam(step_sizes, weight_decay)
        if policy == MIXED_FLOAT16:
            optimizer = LossScaling(optimizer, replicas)
        self.compile(
            optimizer,
            metrics=[layer.task.keras_metric()],
            jit_compile=replicas.should_compile(),
        )
        self.optimizer.build(self.trainable_variables)
        # That builds the metrics, which Keras can't do from a batch that is spread over replicas.
        self.compute_metrics(None, ops.zeros((1,), "int32"), ops.zeros((1, *layer.bias.shape)))

    def call(self, inputs: Tensor) -> Tensor:
        return self.layer(self.top(ops.cast(inputs, "float32")))

    def compute_loss(
        self, x: Tensor, y: Tensor, y_pred: Tensor, *_: object, **__: object
    ) -> Tensor:
        return self.layer.task.keras_loss(y, y_pred) / self._replicas.count

    def step(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> Score:
        while_compiling = nullcontext() if self._has_stepped else process.silenced()
        try:
            with self._replicas.scope(), while_compiling:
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
        return Score(float(logs[self.layer.task.figure]), float(logs["loss"]))

    def state(self) -> list[Variable]:
        """The trained weights of the backbone, then all else that the next step depends on."""
        return [*self.top.trainable_variables, *self.layer.variables, *self.optimizer.variables]
