"""What every engine offers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from flowers.backbones import Backbone
from flowers.data.samples import Sample
from flowers.errors import UnreadableImage

Network = Callable[[list[np.ndarray]], np.ndarray]
"""From uint8 images at the backbone's size to one row of features each."""
Row = np.ndarray | UnreadableImage
"""What the cache keeps of an image, or the reason why there is nothing."""


@dataclass(frozen=True)
class Engine:
    backbone: Backbone
    device: str
    hardware: str
    name: str
    precision: str
    version: int
    """Raised when the engine's output changes, which retires the features that it cached."""
    batch_size: int
    threads: int
    """How many batches it takes at once."""
    start: Callable[[], Network]
    """Slow, so it is called only when there is an image to compute."""
    elsewhere: Callable[[Iterable[Sample]], Iterator[Row]] | None = None
    """Set where other machines do the decoding and computing."""

    def __str__(self) -> str:
        return f"{self.device.upper()} ({self.hardware}), {self.name}, {self.precision}"
