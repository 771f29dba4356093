"""A trained model that predicts: an engine for its backbone, then its head in NumPy."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from flowers.backbones import ARCHITECTURES
from flowers.backbones.architecture import Backbone, Identity
from flowers.data.samples import Sample
from flowers.engines.choosing import choose_engine, has_openvino
from flowers.engines.engine import FLOAT32, Engine
from flowers.errors import FlowersError, UnreadableImage
from flowers.features.lookup import cached_or_computed
from flowers.model import keras_archive, keras_file
from flowers.settings import require_choice
from flowers.system import forks
from flowers.system.parallel import one_blas_thread
from flowers.training.head import Head
from flowers.training.tasks import Task, in_words

_ROUNDING = 1e-7
_FEWEST_FOR_GPU = 1000
"""The CPU is done with fewer images before a GPU has started."""


@dataclass(frozen=True)
class Prediction:
    sample: str
    predicted: str | None
    """The class; or all of the image's labels, joined by `|`, which is "" for none.

    None below `min_confidence`, or if the image couldn't be read; `error` then says why.
    """
    confidence: float
    probabilities: dict[str, float]
    """By class, most likely first."""
    error: str | None = None
    labels: list[str] = field(default_factory=list)
    """The same classes as `predicted`, as a list."""


@dataclass(kw_only=True)
class Classifier:
    task: Task
    classes: list[str]
    identity: Identity
    precision: str
    """That of the engine which it was trained with."""
    model_path: Path
    head_path: Path
    checksums: Mapping[str, int]
    """Those of model.keras that were recorded after training."""
    _engines: dict[str, Engine] = field(default_factory=dict)

    @cached_property
    def head(self) -> Head:
        try:
            return Head.load(self.head_path)
        except (
            FileNotFoundError,
            zipfile.BadZipFile,
            EOFError,
            ValueError,
            KeyError,
            TypeError,
        ) as error:
            raise FlowersError(
                f"{self.head_path} is missing or damaged. Copy the whole run folder again."
            ) from error

    def predict(
        self, samples: Sequence[Sample], device: str = "auto", min_confidence: float = 0
    ) -> Iterator[Prediction]:
        """A prediction for each sample, in order, as soon as it is known."""
        rows = cached_or_computed(samples, self.engine(device, len(samples)))
        for sample, row in zip(samples, rows, strict=True):
            if isinstance(row, UnreadableImage):
                yield Prediction(sample.name, None, 0.0, {}, str(row))
                continue
            prediction = self._prediction(sample.name, row["features"])
            is_sure = prediction.confidence >= min_confidence - _ROUNDING
            yield prediction if is_sure else replace(prediction, predicted=None, labels=[])

    def embed(self, samples: Sequence[Sample], device: str = "auto") -> np.ndarray:
        """The backbone's features, as float32 (samples, width)."""
        features = np.empty((len(samples), self.identity.width), np.float32)
        for index, row in enumerate(cached_or_computed(samples, self.engine(device, len(samples)))):
            if isinstance(row, UnreadableImage):
                raise FlowersError(f"Can't embed {samples[index].name}: {row}. Leave it out.")
            features[index] = row["features"]
        return features

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """From (images, width) to (images, classes)."""
        return self.task.probabilities(self.head.logits(features))

    def engine(self, device: str, images: int) -> Engine:
        """It needs no download: if it isn't cached, it is made from model.keras."""
        require_choice("device", device, "auto", "cpu", "gpu")
        if device == "auto" and images < _FEWEST_FOR_GPU and has_openvino():
            device = "cpu"
        self.require_unchanged()
        if device not in self._engines:
            precision = FLOAT32 if self.precision == FLOAT32 else "auto"
            self._engines[device] = choose_engine(self._backbone(), precision, device)
        engine = self._engines[device]
        forks.require_not_inherited(engine.library)
        return engine

    def require_unchanged(self) -> None:
        """The scores, the head's own file and the cached engine all belong to the trained model."""
        now = keras_archive.checksums(self.model_path)
        if any(now[name] != recorded for name, recorded in self.checksums.items()):
            raise FlowersError(
                f"{self.model_path} has changed since it was trained. Put the original back, "
                "and use the changed model with Keras itself."
            )

    def _backbone(self) -> Backbone:
        architecture = ARCHITECTURES.get(self.identity.name)
        path = self.model_path  # Not `self`, so that an engine is freed as soon as its run is.
        return Backbone(
            self.identity,
            lambda: keras_file.load(path).get_layer(keras_file.BACKBONE),
            is_translated=architecture is not None and architecture.is_translated,
        )

    def _prediction(self, name: str, features: np.ndarray) -> Prediction:
        with one_blas_thread:
            batch = self.probabilities(features[None])
        likeliest_first = np.argsort(-batch[0], kind="stable")
        decided = self.task.decide(batch)[0]
        return Prediction(
            name,
            predicted=in_words(self.task, decided, self.classes),
            labels=sorted(self.task.names(decided, self.classes)),
            confidence=float(self.task.confidence(batch)[0]),
            probabilities={self.classes[i]: float(batch[0, i]) for i in likeliest_first},
        )
