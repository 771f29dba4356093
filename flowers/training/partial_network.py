"""A backbone whose top blocks can be trained, and the fastest way to run those below them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from flowers.backbones import Backbone
from flowers.backbones.cut import Cut
from flowers.data.decode import decode
from flowers.data.samples import Sample
from flowers.errors import UnreadableImage, changed_in_mid_run
from flowers.features.batches import FixedBatches
from flowers.features.cpu import cpu_engine
from flowers.features.engine import Engine
from flowers.features.replicas import Replicas
from flowers.framework import set_precision
from flowers.parallel import batched, ordered_map, usable_cores

_BATCH_SIZES = {"cpu": 16, "gpu": 64}


class PartialNetwork:
    """On a CPU, the engine runs the frozen layers, and `top` is the rest. Otherwise it is all."""

    def __init__(
        self, backbone: Backbone, last_frozen: str, engine: Engine, policy: str, replicas: Replicas
    ) -> None:
        model = self.top = backbone.build()
        cut = Cut(model, last_frozen)
        for layer in set(model.layers) - set(cut.upper_layers):
            layer.trainable = False
        set_precision(model, policy)
        self._layers = [layer for layer in model.layers if layer.trainable_weights]
        self._size = backbone.identity.size
        self._frozen: Callable[[np.ndarray], np.ndarray] = lambda image: image
        if engine.device == "cpu" and last_frozen != model.layers[0].name:
            name = f"{backbone.identity.name}-to-{last_frozen}"
            lower = Backbone(
                replace(backbone.identity, name=name, width=cut.width),
                lambda: Cut(backbone.build(), last_frozen).lower(),
            )
            network = cpu_engine(lower, engine.precision).start()
            self.top, self._frozen = cut.upper(), lambda image: network([image])[0]
            self._frozen(np.zeros((self._size, self._size, 3), np.uint8))  # Alone, as it sets up.
        self._replicas, self._batch_size = replicas, _BATCH_SIZES[engine.device]
        self._predict = FixedBatches(replicas.predictor(self.top), self._batch_size, replicas.count)

    def inputs(self, samples: Iterable[Sample]) -> Iterator[np.ndarray]:
        """What `top` takes for each."""

        def prepare(sample: Sample) -> np.ndarray:
            try:
                return self._frozen(decode(sample.content(), self._size, sample.view))
            except UnreadableImage as error:
                raise changed_in_mid_run(sample.name, error) from error

        return ordered_map(prepare, samples, usable_cores(), chunk=4)

    def features(self, samples: Iterable[Sample]) -> Iterator[np.ndarray]:
        """In blocks of rows."""
        for batch in batched(self.inputs(samples), self._batch_size * self._replicas.count):
            with self._replicas.scope():
                features = self._predict(batch)
            yield features

    def weights_by_layer(self) -> dict[str, list[np.ndarray]]:
        """Of the layers that are trained."""
        return {layer.name: layer.get_weights() for layer in self._layers}
