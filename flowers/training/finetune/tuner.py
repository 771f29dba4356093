"""Trains a backbone's top blocks together with a head, on small crops, an epoch at a time.

It uses one device. A batch is too small to be worth dividing among several GPUs.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flowers.backbones import number_of_blocks, open_backbone, shape_of_crops
from flowers.backbones.architecture import Backbone
from flowers.backbones.layers import layers_by_path
from flowers.data.images.views import CROP, View
from flowers.data.samples import TRAIN, VALIDATION, Sample, content_hash
from flowers.engines import compiling, memory
from flowers.engines.engine import FLOAT32, INT8, Engine
from flowers.settings import ModelSettings, Settings
from flowers.system import framework
from flowers.system.keras_types import Model
from flowers.system.parallel import batched
from flowers.training.finetune.partial_network import PartialNetwork
from flowers.training.head import Head, Scaling
from flowers.training.prepared import Prepared
from flowers.training.tasks import Score

_WARM_UP = 0.15
_IMAGES_FOR_SHIFT = 64
_PROCESSOR = Path("/proc/cpuinfo")


class Tuner:
    def __init__(self, data: Prepared, engine: Engine, start: Head, settings: Settings) -> None:
        from flowers.training.finetune.tuned_model import TunedModel
        from flowers.training.head_layer import HeadLayer

        self._data, self._settings, self._rows = data, settings, data.selection.rows(TRAIN)
        self._changes = data.changes or frozenset()
        self.blocks = min(settings.train.blocks, number_of_blocks(settings.model.name))
        self.policy = _policy(engine)
        self.setup = f"{engine.device.upper()} in {self.policy}"
        self._batch_size = min(settings.train.batch_size, len(self._rows))
        self.steps = math.ceil(len(self._rows) / self._batch_size)
        backbone = _for_views(engine.backbone, settings.model, self._changes)
        is_long_job = settings.train.epochs * len(self._rows) >= compiling.FEWEST_IMAGES_TO_TRAIN
        with memory.explained(), framework.on_device(engine.device):
            self._network = PartialNetwork(backbone, self.blocks, engine, self.policy)
            layer = HeadLayer(data.task, *start.kernel.shape)
            train = data.augmented(self._rows)
            scaling = Scaling.standardising(train)
            layer.restart(train, start, scaling, settings.train.dropout, settings.seed)
            layer.mean.assign(layer.mean.numpy() + self._shift())
            self._model = TunedModel(
                self._network.top,
                layer,
                settings.train.weight_decay,
                self.policy,
                engine.device,
                is_long_job,
            )

    def train(self, epoch: int) -> Iterator[Score]:
        """A score for each step. An epoch's order and views depend only on the seed and number."""
        shuffled = np.random.default_rng([self._settings.seed, epoch]).permutation(self._rows)
        rows = np.resize(shuffled, (self.steps, self._batch_size))
        inputs = self._network.inputs(self._views(rows.ravel(), epoch))
        for step, batch in enumerate(batched(inputs, self._batch_size)):
            progress = (epoch - 1 + (step + 0.5) / self.steps) / self._settings.train.epochs
            rate = self._settings.train.learning_rate * _schedule(progress)
            yield self._model.step(np.stack(batch), self._data.selection.labels[rows[step]], rate)

    def validate(self) -> Score | None:
        """Score whole pictures at the size of the crops, which is enough to follow the curve."""
        selection, rows = self._data.selection, self._data.clean_rows(VALIDATION)
        if not len(rows):
            return None
        features = self._network.features(selection.entries[row].sample for row in rows)
        task, head = self._data.task, self._model.layer.head()
        logits = np.concatenate([head.logits(batch) for batch in features])
        return task.score(task.probabilities(logits), selection.labels[rows])

    def backbone(self) -> Backbone:
        """The backbone at full size, with the weights as they are now."""
        pretrained, tuned = self._data.engine.backbone, self._network.trained_weights()

        def build() -> Model:
            model = pretrained.build()
            layers = layers_by_path(model)
            for path, weights in tuned.items():
                layers[path].set_weights(weights)
            return model

        hashes = [content_hash(weight) for weights in tuned.values() for weight in weights]
        sha256 = content_hash(" ".join([pretrained.identity.weights_sha256, *hashes]).encode())
        identity = replace(pretrained.identity, weights_sha256=sha256)
        return replace(pretrained, identity=identity, build=build)

    def weights(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self._model.top.trainable_variables]

    def state(self) -> list[np.ndarray]:
        """The weights, then all else that the next step depends on."""
        return [variable.numpy() for variable in self._model.state()]

    def restore_state(self, state: Sequence[np.ndarray]) -> None:
        for variable, value in zip(self._model.state(), state, strict=True):
            variable.assign(value)

    def _shift(self) -> np.ndarray:
        """How the features of crops differ from those that the head knows: more of a small
        feature map is border. Unless the head allows for that, the first steps do harm."""
        rows = self._rows[:_IMAGES_FOR_SHIFT]
        of_crops = np.concatenate(list(self._network.features(self._views(rows, epoch=0))))
        return (of_crops - self._data.features.matrix[rows]).mean(axis=0)

    def _views(self, rows: np.ndarray, epoch: int) -> Iterator[Sample]:
        for row in rows:
            entry = self._data.selection.entries[row]
            seed = f"{entry.content_hash} {self._settings.seed} {epoch}"
            yield replace(entry.sample, view=View.random(seed, self._changes))


def _for_views(backbone: Backbone, settings: ModelSettings, changes: frozenset[str]) -> Backbone:
    shape = shape_of_crops(backbone.identity)
    if CROP not in changes or shape == backbone.identity.shape:
        return backbone
    return open_backbone(replace(settings, size=list(shape)))


def _schedule(progress: float) -> float:
    if progress < _WARM_UP:
        return progress / _WARM_UP
    return (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2


def _policy(engine: Engine) -> str:
    """Mixed precision only where the hardware has it: emulated, it is slower than float32."""
    if engine.precision != INT8:
        return engine.precision
    is_native = _PROCESSOR.exists() and "avx512_bf16" in _PROCESSOR.read_text()
    is_used = framework.backend() == "tensorflow"
    return "mixed_bfloat16" if is_native and is_used else FLOAT32
