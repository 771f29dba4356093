"""Batches of one shape, so that a model compiles once. They shrink to fit a GPU's memory."""

import re
import threading
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from flowers.errors import FlowersError
from flowers.system import console, process
from flowers.system.parallel import batched

_OUT_OF_MEMORY = re.compile(r"resource_?exhausted|out of memory", re.IGNORECASE)


def is_out_of_memory(error: Exception) -> bool:
    """Each backend has its own kind of error for that."""
    return bool(_OUT_OF_MEMORY.search(f"{type(error).__name__} {error}"))


class FixedBatches:
    """A `Network` that calls `predict` with full batches only, padding the last."""

    def __init__(
        self, predict: Callable[[np.ndarray], np.ndarray], size: int, replicas: int = 1
    ) -> None:
        """`size` is for each replica."""
        self._predict, self._size, self._replicas = predict, size, replicas
        self._batch: np.ndarray | None = None
        self._one_at_a_time = threading.Lock()  # Every call fills the same batch.

    def __call__(self, images: list[np.ndarray]) -> np.ndarray:
        with self._one_at_a_time:
            while True:
                try:
                    parts = batched(images, self._size * self._replicas)
                    return np.concatenate([self._run(part) for part in parts])
                except Exception as error:
                    if not is_out_of_memory(error):
                        raise
                    self._halve(error)

    def _halve(self, cause: Exception) -> None:
        if self._size == 1:
            raise FlowersError(
                "The GPU has too little free memory for one image. Stop other programs on it, or "
                "use device=cpu."
            ) from cause
        self._size //= 2
        self._batch = None
        console.say(f"The GPU is out of memory. Going on with batches of {self._size}.")

    def _run(self, images: list[np.ndarray]) -> np.ndarray:
        while_compiling = process.silenced() if self._batch is None else nullcontext()
        if self._batch is None:
            self._batch = np.zeros((self._size * self._replicas, *images[0].shape), images[0].dtype)
        np.stack(images, out=self._batch[: len(images)])
        with while_compiling:
            return self._predict(self._batch)[: len(images)].astype(np.float32)
