"""Under TensorFlow, a copy of the model on each GPU. Otherwise, the one model as it is."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np

from flowers.system import framework
from flowers.system.framework import load_tensorflow, on_device
from flowers.system.keras_types import Model, Tensor


def tensorflow_gpus() -> list[str]:
    if framework.backend() != "tensorflow":
        return []
    return [gpu.name for gpu in load_tensorflow().config.list_logical_devices("GPU")]


class Replicas:
    def __init__(self, device: str) -> None:
        gpus = tensorflow_gpus() if device == "gpu" else []
        self.count = max(1, len(gpus))
        self.device = device
        self._strategy = None
        if len(gpus) > 1:
            self._strategy = load_tensorflow().distribute.MirroredStrategy(gpus)

    def scope(self) -> AbstractContextManager[object]:
        """Build, compile and train in here."""
        return self._strategy.scope() if self._strategy else on_device(self.device)

    def spread(self, batch: np.ndarray) -> Tensor:
        """An equal part for each replica."""
        if self._strategy is None:
            return batch
        parts = np.split(batch, self.count)
        return self._strategy.experimental_distribute_values_from_function(
            lambda replica: load_tensorflow().constant(parts[replica.replica_id_in_sync_group])
        )

    def average(self, tensors: list[Tensor]) -> list[Tensor]:
        """The mean of each tensor over the replicas. Each replica calls this within a step."""
        if self._strategy is None:
            return tensors
        return load_tensorflow().distribute.get_replica_context().all_reduce("MEAN", tensors)

    def should_compile(self) -> bool:
        """XLA is slower than TensorFlow's kernels on a CPU, and can't span replicas. PyTorch's
        compiler needs a C toolchain."""
        if framework.backend() == "tensorflow":
            return self.device == "gpu" and self.count == 1
        return framework.backend() == "jax"

    def predictor(self, model: Model) -> Callable[[np.ndarray], np.ndarray]:
        strategy = self._strategy
        if strategy is None:
            model.compile(jit_compile=self.should_compile())
            return partial(self._predict, model)
        everywhere = load_tensorflow().function(
            lambda parts: strategy.run(model.__call__, (parts,)), autograph=False
        )
        return lambda batch: np.concatenate(
            strategy.experimental_local_results(everywhere(self.spread(batch)))
        )

    def _predict(self, model: Model, batch: np.ndarray) -> np.ndarray:
        with on_device(self.device), _without_gradients():
            return model.predict_on_batch(batch)


def _without_gradients() -> AbstractContextManager[object]:
    """Only PyTorch records them unasked."""
    if framework.backend() != "torch":
        return nullcontext()
    import torch

    return torch.no_grad()
