"""What flowers must know of a network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flowers.backbones.weights import HubWeights, Tensors
from flowers.system.keras_types import Model

ALL_BLOCKS, FINAL_POOL = "all_blocks", "final_pool"
"""The two sets of features that a network can give."""

USUAL_WAY_TO_UNRELATED = 0.35

Shape = tuple[int, int]
"""An image's height and width."""


@dataclass(frozen=True, kw_only=True)
class Architecture:
    version: int
    """Raise it when the same weights would give other features, which retires all that's cached."""
    weights: HubWeights
    build: Callable[[Tensors, str, Shape], Model]
    """From the weights, a set of features and the shape of an image, a float32 Keras model.

    That takes RGB 0-255 as (batch, height, width, 3), and gives features as (batch, features).
    """
    parameters: int
    size: int
    """The usual side of an image, in pixels."""
    smallest_side: int = 32
    side_step: int = 1
    """Each side is a multiple of this."""
    tuning_size: int
    """The side of the smaller crops that fine-tuning trains on, at the usual size."""
    all_blocks_width: int
    final_pool_width: int
    """These features are also the last ones of all blocks."""
    block_inputs: tuple[str, ...]
    """For each block from the bottom up, the name of the layer that feeds it."""
    way_to_unrelated: float = USUAL_WAY_TO_UNRELATED
    """Hardly any unrelated photo is nearer to a data set than this share of the way to noise."""
    is_translated: bool = False
    """Whether a CPU uses flowers's own translator for it. Set it only where that is faster."""

    def width(self, features: str) -> int:
        return self.all_blocks_width if features == ALL_BLOCKS else self.final_pool_width


@dataclass(frozen=True)
class Identity:
    """All that decides a backbone's output. A run stores it, and cache keys include it."""

    name: str
    features: str
    weights_sha256: str
    size: int | Shape
    """One number for a square."""
    width: int
    """The number of features."""
    version: int

    @property
    def shape(self) -> Shape:
        return (self.size, self.size) if isinstance(self.size, int) else self.size


def size_of(shape: Sequence[int]) -> int | Shape:
    """As an `Identity` has it."""
    height, width = shape
    return height if height == width else (height, width)


@dataclass(frozen=True)
class Backbone:
    """An architecture with particular weights, features and size."""

    identity: Identity
    build: Callable[[], Model]
    """Makes a new float32 Keras model. That is slow, and a cached engine doesn't need it."""
    is_translated: bool = False
    parameters: int = 0
    """Of a network that was opened for training."""
