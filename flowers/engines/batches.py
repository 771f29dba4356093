"""Batches of one shape, so that a model is traced once. They shrink to fit a GPU's memory."""

import threading
from collections.abc import Callable

import numpy as np

from flowers.engines import memory
from flowers.errors import FlowersError
from flowers.system import console
from flowers.system.parallel import batched


class FixedBatches:
    """A `Network` that calls `predict` with full batches only, padding the last."""

    def __init__(
        self, predict: Callable[[np.ndarray], np.ndarray], size: int, replicas: int = 1
    ) -> None:
        self.size = size
        """The number of images for each replica."""
        self._predict, self._replicas = predict, replicas
        self._batch = np.empty(0)
        self._one_at_a_time = threading.Lock()  # Every call fills the same batch.

    def __call__(self, images: list[np.ndarray]) -> np.ndarray:
        with self._one_at_a_time:
            while True:
                try:
                    parts = batched(images, self.size * self._replicas)
                    return np.concatenate([self._run(part) for part in parts])
                except Exception as error:
                    if not memory.is_out_of_memory(error):
                        raise
                    if self.size == 1:
                        raise FlowersError(memory.TOO_LITTLE) from error
                self.size //= 2
                console.say(f"The GPU is out of memory. Going on with batches of {self.size}.")

    def _run(self, images: list[np.ndarray]) -> np.ndarray:
        shape = (self.size * self._replicas, *images[0].shape)
        if self._batch.shape != shape:
            self._batch = np.zeros(shape, images[0].dtype)
        np.stack(images, out=self._batch[: len(images)])
        return self._predict(self._batch)[: len(images)].astype(np.float32)
