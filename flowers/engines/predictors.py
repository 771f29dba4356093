"""Functions that run a Keras model on one batch: on one device, or on several under TensorFlow."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from flowers.engines import compiling
from flowers.system import framework
from flowers.system.framework import load_tensorflow, on_device
from flowers.system.keras_types import Model


class OnOneDevice:
    def __init__(self, model: Model, device: str, is_long_job: bool = False) -> None:
        self._device = device
        self._is_compiled = compiling.should_compile(device, is_long_job)
        self._traced_shape: tuple[int, ...] = ()
        self._predict = model.predict_on_batch
        if framework.backend() == "jax":
            self._predict = _compiled_by_jax(model)
        else:
            with on_device(device):
                model.compile(jit_compile=self._is_compiled)

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        first_call: AbstractContextManager[None] = nullcontext()
        if batch.shape != self._traced_shape:
            self._traced_shape = batch.shape
            first_call = compiling.first_call(self._device, self._is_compiled)
        with first_call, on_device(self._device), _without_gradients():
            return self._predict(batch)


class OnEveryGpu:
    """Each GPU has a copy of the model, and takes an equal part of a batch. XLA can't span them."""

    def __init__(self, build: Callable[[], Model], gpus: list[str]) -> None:
        self._strategy = load_tensorflow().distribute.MirroredStrategy(gpus)
        self._count = len(gpus)
        with self._strategy.scope():
            model = build()
        self._run = load_tensorflow().function(
            lambda parts: self._strategy.run(model.__call__, (parts,)), autograph=False
        )

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        parts = np.split(batch, self._count)
        distributed = self._strategy.experimental_distribute_values_from_function(
            lambda replica: load_tensorflow().constant(parts[replica.replica_id_in_sync_group])
        )
        return np.concatenate(self._strategy.experimental_local_results(self._run(distributed)))


def tensorflow_gpus() -> list[str]:
    """Their names. Other backends use only their first GPU, and have none here."""
    if framework.backend() != "tensorflow":
        return []
    return [gpu.name for gpu in load_tensorflow().config.list_logical_devices("GPU")]


def _compiled_by_jax(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """`predict_on_batch` hands the weights over to the call, and loses them if memory runs out."""
    import jax

    compiled = jax.jit(lambda *arguments: model.stateless_call(*arguments, training=False)[0])

    def predict(batch: np.ndarray) -> np.ndarray:
        trainable = [variable.value for variable in model.trainable_variables]
        others = [variable.value for variable in model.non_trainable_variables]
        return np.asarray(compiled(trainable, others, batch))

    return predict


def _without_gradients() -> AbstractContextManager[object]:
    """Only PyTorch records them unasked."""
    if framework.backend() != "torch":
        return nullcontext()
    import torch

    return torch.no_grad()
