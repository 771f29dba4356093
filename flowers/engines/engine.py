"""What every engine offers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from flowers.backbones.architecture import Backbone
from flowers.data.samples import Sample
from flowers.engines.rows import FeatureRow

INT8, MIXED_FLOAT16, FLOAT32 = "int8", "mixed_float16", "float32"

Network = Callable[[list[np.ndarray]], np.ndarray]
"""From uint8 images of (height, width, 3) to float32 (images, features). Threads may share one."""


@dataclass(frozen=True)
class Engine:
    backbone: Backbone
    device: str
    """Either "cpu" or "gpu"."""
    hardware: str
    """In words, such as "2 cores"."""
    name: str
    precision: str
    version: int
    """Raised when the engine's output changes, which retires the features that it cached."""
    start: Callable[[int], Network]
    """It is told how many images are to come, and is slow, so it is called only if any are."""
    batch_size: int = 1
    threads: int = 1
    """How many batches it takes at once."""
    remote: Callable[[Iterable[Sample]], Iterator[FeatureRow]] | None = None
    """Set where other machines do the decoding and computing."""

    @property
    def library(self) -> str:
        """Either "openvino" or "keras"."""
        return self.name.partition("-")[0]

    def __str__(self) -> str:
        return f"{self.device.upper()} ({self.hardware}), {self.name}, {self.precision}"
