"""A backbone whose top blocks can be trained, and the fastest way to run those below them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from flowers.backbones import find_architecture, own_network
from flowers.backbones.architecture import Backbone
from flowers.backbones.cut import Cut
from flowers.backbones.layers import layers_by_path
from flowers.data.images.decode import decode
from flowers.data.samples import Sample
from flowers.engines.batches import FixedBatches
from flowers.engines.choosing import cpu_engine, has_openvino
from flowers.engines.engine import INT8, Engine, Network
from flowers.engines.predictors import OnOneDevice
from flowers.errors import UnreadableImage, changed_in_mid_run
from flowers.system.framework import with_precision
from flowers.system.keras_types import Model
from flowers.system.parallel import batched, ordered_map, usable_cores

_BATCH_SIZES = {"cpu": 16, "gpu": 64}


class PartialNetwork:
    """On a CPU, an engine runs the frozen layers and `top` is the rest. Otherwise `top` is all."""

    def __init__(self, backbone: Backbone, blocks: int, engine: Engine, policy: str) -> None:
        model = backbone.build()
        last_frozen = _freeze_all_but_top(model, backbone.identity.name, blocks)
        self._frozen: Network | None = None
        if last_frozen and engine.device == "cpu" and has_openvino():
            cut = Cut(model, last_frozen)
            trained = with_precision(cut.upper(), policy)
            self.top = cut.fed_by_lower(trained)
            self._frozen = _start_lower_part(backbone, last_frozen, cut.width, engine)
        else:
            self.top = trained = with_precision(model, policy)
        self._layers = layers_by_path(trained)
        self._shape = backbone.identity.shape
        self._batch_size = _BATCH_SIZES[engine.device]
        self._predict = FixedBatches(OnOneDevice(self.top, engine.device), self._batch_size)

    def inputs(self, samples: Iterable[Sample]) -> Iterator[np.ndarray]:
        """For each sample, what `top` takes: its pixels, or the frozen layers' output."""

        def prepare(sample: Sample) -> np.ndarray:
            try:
                pixels = decode(sample.content(), self._shape, sample.view)
            except UnreadableImage as error:
                raise changed_in_mid_run(sample.name, error) from error
            return self._frozen([pixels])[0] if self._frozen else pixels

        return ordered_map(prepare, samples, usable_cores(), chunk=4)

    def features(self, samples: Iterable[Sample]) -> Iterator[np.ndarray]:
        """The samples' features, as (images, width) for one batch after another."""
        return map(self._predict, batched(self.inputs(samples), self._batch_size))

    def trained_weights(self) -> dict[str, list[np.ndarray]]:
        """By the path of each layer that is trained."""
        return {
            path: layer.get_weights()
            for path, layer in self._layers.items()
            if layer.trainable_weights
        }


def _freeze_all_but_top(model: Model, name: str, blocks: int) -> str | None:
    """Returns the last frozen layer's name, if the network can be cut there."""
    if name == own_network.NAME:
        own_network.freeze_all_but_top(model, blocks)
        return None
    last_frozen = find_architecture(name).block_inputs[-blocks]
    for layer in set(model.layers) - set(Cut(model, last_frozen).upper_layers):
        layer.trainable = False
    return None if last_frozen == model.layers[0].name else last_frozen


def _start_lower_part(backbone: Backbone, last_frozen: str, width: int, engine: Engine) -> Network:
    identity = backbone.identity
    lower = replace(
        backbone,
        identity=replace(identity, name=f"{identity.name}-to-{last_frozen}", width=width),
        build=lambda: Cut(backbone.build(), last_frozen).lower(),
    )
    network = cpu_engine(lower, "auto" if engine.precision == INT8 else "float32").start(1)
    # An engine's first call sets things up, so it is made before threads share the engine.
    network([np.zeros((*identity.shape, 3), np.uint8)])
    return network
