"""Pretrained networks. Each has a name here, and a YAML file of that name in conf/model/."""

from flowers.backbones import own_network, weights
from flowers.backbones.architecture import (
    ALL_BLOCKS,
    Architecture,
    Backbone,
    Identity,
    Shape,
    size_of,
)
from flowers.backbones.dinov2 import DINOV2_BASE, DINOV2_SMALL
from flowers.backbones.inception_v3 import INCEPTION_V3
from flowers.backbones.mobilenet_v3 import MOBILENET_V3_LARGE
from flowers.errors import FlowersError
from flowers.settings import ModelSettings
from flowers.system import console

ARCHITECTURES = {
    "inception_v3": INCEPTION_V3,
    "dinov2": DINOV2_SMALL,
    "dinov2_base": DINOV2_BASE,
    "mobilenet_v3": MOBILENET_V3_LARGE,
}


def find_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise FlowersError(f"There is no model {name}. `flowers train --help` lists them.")
    return ARCHITECTURES[name]


def open_backbone(settings: ModelSettings) -> Backbone:
    """Fetch and verify the weights, without building anything yet."""
    if settings.name == own_network.NAME:
        return own_network.open_backbone(settings)
    architecture, shape = find_architecture(settings.name), _shape(settings)
    path, sha256 = weights.locate(architecture.weights, settings.weights)
    # With "auto", the head chooses among the features of all blocks.
    features = ALL_BLOCKS if settings.features == "auto" else settings.features
    width = architecture.width(features)
    return Backbone(
        Identity(settings.name, features, sha256, size_of(shape), width, architecture.version),
        lambda: architecture.build(weights.Tensors(path), features, shape),
        architecture.is_translated,
        architecture.parameters,
    )


def _shape(settings: ModelSettings) -> Shape:
    architecture = find_architecture(settings.name)
    asked, step = settings.shape or (architecture.size,) * 2, architecture.side_step
    if min(asked) < architecture.smallest_side:
        raise FlowersError(
            f"model.size must be at least {architecture.smallest_side} for {settings.name}. "
            f"Received: {settings.size}"
        )
    height, width = (step * round(side / step) for side in asked)
    if (height, width) != asked:
        console.say(f"Using model.size=[{height},{width}], since sides are multiples of {step}.")
    return height, width


def final_width_to_choose(settings: ModelSettings) -> int | None:
    """The number of features in the final pool, if the head is to choose among the features."""
    if settings.features != "auto" or settings.name == own_network.NAME:
        return None
    return find_architecture(settings.name).final_pool_width


def number_of_blocks(name: str) -> int:
    if name == own_network.NAME:
        return own_network.BLOCKS
    return len(find_architecture(name).block_inputs)


def shape_of_crops(identity: Identity) -> Shape:
    """Fine-tuning trains on parts of pictures, which need fewer pixels to show the same detail."""
    if identity.name == own_network.NAME:
        return identity.shape  # It may take no other.
    architecture = find_architecture(identity.name)
    scale, step = architecture.tuning_size / architecture.size, architecture.side_step
    height, width = (
        max(architecture.smallest_side, step * round(scale * side / step))
        for side in identity.shape
    )
    return height, width
