"""Pretrained networks. Each has a name here, and a YAML file of that name in conf/model/."""

from flowers.backbones import weights
from flowers.backbones.architecture import ALL_BLOCKS, Architecture, Backbone, Identity
from flowers.backbones.dinov2 import DINOV2_SMALL
from flowers.backbones.inception_v3 import INCEPTION_V3
from flowers.backbones.mobilenet_v3 import MOBILENET_V3_LARGE
from flowers.errors import FlowersError
from flowers.settings import ModelSettings

ARCHITECTURES = {
    "inception_v3": INCEPTION_V3,
    "dinov2": DINOV2_SMALL,
    "mobilenet_v3": MOBILENET_V3_LARGE,
}


def find_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise FlowersError(f"There is no model {name}. `flowers train --help` lists them.")
    return ARCHITECTURES[name]


def open_backbone(settings: ModelSettings, size: int | None = None) -> Backbone:
    """Fetch and verify the weights, without building anything yet."""
    architecture = find_architecture(settings.name)
    path, sha256 = weights.locate(architecture.weights, settings.weights)
    # With "auto", the head chooses among the features of all blocks.
    features = ALL_BLOCKS if settings.features == "auto" else settings.features
    side, width = size or architecture.size, architecture.width(features)
    return Backbone(
        Identity(settings.name, features, sha256, side, width, architecture.version),
        lambda: architecture.build(weights.Tensors(path), features, side),
        architecture.is_translated,
    )


def final_width_to_choose(settings: ModelSettings) -> int | None:
    """The number of features in the final pool, if the head is to choose among the features."""
    if settings.features != "auto":
        return None
    return find_architecture(settings.name).final_pool_width
