"""Under TensorFlow, a copy of the model on each GPU. Otherwise, the one model as it is."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from flowers.framework import load_keras, load_tensorflow, on_device


def tensorflow_gpus() -> list[str]:
    if load_keras().backend.backend() != "tensorflow":
        return []
    return [gpu.name for gpu in load_tensorflow().config.list_logical_devices("GPU")]


class Replicas:
    def __init__(self, device: str) -> None:
        gpus = tensorflow_gpus() if device == "gpu" else []
        self.count = max(1, len(gpus))
        self._device = device
        self._strategy = load_tensorflow().distribute.MirroredStrategy(gpus) if gpus[1:] else None

    def scope(self) -> AbstractContextManager[object]:
        """Build, compile and train in here."""
        return self._strategy.scope() if self._strategy else on_device(self._device)

    def spread(self, batch: np.ndarray) -> Any:
        """An equal part for each replica."""
        if self._strategy is None:
            return batch
        parts = np.split(batch, self.count)
        return self._strategy.experimental_distribute_values_from_function(
            lambda replica: load_tensorflow().constant(parts[replica.replica_id_in_sync_group])
        )

    def average(self, tensors: list[Any]) -> list[Any]:
        """Over the replicas. Each calls this within a step."""
        if self._strategy is None:
            return tensors
        return load_tensorflow().distribute.get_replica_context().all_reduce("MEAN", tensors)

    def should_compile(self) -> bool:
        """XLA is slower than TensorFlow's kernels on a CPU, and can't span replicas. PyTorch's
        compiler needs a C toolchain."""
        backend = load_keras().backend.backend()
        return backend == "jax" or (backend, self._device, self.count) == ("tensorflow", "gpu", 1)

    def predictor(self, model: Any) -> Callable[[np.ndarray], np.ndarray]:
        strategy = self._strategy
        if strategy is None:
            model.compile(jit_compile=self.should_compile())
            return lambda batch: _predict(model, batch)
        everywhere = load_tensorflow().function(
            lambda parts: strategy.run(model.__call__, (parts,)), autograph=False
        )
        return lambda batch: np.concatenate(
            strategy.experimental_local_results(everywhere(self.spread(batch)))
        )


def _predict(model: Any, batch: np.ndarray) -> np.ndarray:
    if load_keras().backend.backend() != "torch":
        return model.predict_on_batch(batch)
    import torch

    with torch.no_grad():
        return model.predict_on_batch(batch)
