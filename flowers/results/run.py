"""A finished run: its figures, and predictions from its model."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from flowers.backbones import Backbone, Identity
from flowers.data import inputs
from flowers.data.pixels import TrainedPixels
from flowers.data.samples import Sample
from flowers.errors import FlowersError, UnreadableImage, explained_os_errors
from flowers.features.devices import choose_engine
from flowers.features.engine import Engine
from flowers.features.extract import compute
from flowers.results import model_file
from flowers.run_files import HEAD, METRICS, MODEL
from flowers.settings import DataSettings, require_choice
from flowers.training.head import Head

FORMAT_VERSION = 1
CROSS_VALIDATION = "cross_validation"
HELD_OUT = "held_out"
"""The score on the data's own validation and test images together."""

_FEWEST_FOR_GPU = 1000
"""The CPU is done with fewer images before a GPU has started."""


@dataclass(frozen=True)
class Prediction:
    sample: str
    predicted: str | None
    """None if the image couldn't be read; `error` then says why."""
    confidence: float
    probabilities: dict[str, float]
    """Of every class, most likely first."""
    error: str | None = None


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.parent if folder.name == MODEL else folder
        self.metrics = _read_metrics(self.folder)
        self.classes: list[str] = self.metrics["classes"]
        self.pixels = TrainedPixels.from_json(self.metrics.get("pixels", {}))
        self._engines: dict[str, Engine] = {}

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @cached_property
    def model(self) -> Any:
        """The Keras model: RGB 0-255 of any size in, probabilities out."""
        return model_file.load(self.folder / MODEL)

    @cached_property
    def head(self) -> Head:
        try:
            return Head.load(self.folder / HEAD)
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError, KeyError) as error:
            raise FlowersError(
                f"{self.folder / HEAD} is missing or damaged. Copy the whole run folder again."
            ) from error

    def predict(
        self, images: Any, device: str = "auto", value_range: Sequence[float] | None = None
    ) -> list[Prediction]:
        """Classify a path (file, folder, glob, any source), array or Pillow image, or a list.

        Arrays are read with the range of values that the run was trained with, unless
        `value_range` gives their (black, white).
        """
        settings = DataSettings(value_range=None if value_range is None else list(value_range))
        with explained_os_errors():
            return list(self.stream(inputs.gather(images, settings, self.pixels), device))

    def stream(self, samples: Sequence[Sample], device: str = "auto") -> Iterator[Prediction]:
        head, libraries = self.head, ThreadpoolController()
        rows = compute(samples, self.engine(device, len(samples)))
        for sample, row in zip(samples, rows, strict=True):
            if isinstance(row, UnreadableImage):
                yield Prediction(sample.name, None, 0.0, {}, str(row))
                continue
            # NumPy's idle threads spin, and would take the cores from the engine.
            with libraries.limit(limits=1, user_api="blas"):
                (chances,) = head.probabilities(row["features"][None])
            order = np.argsort(-chances, kind="stable")
            ranked = {self.classes[index]: float(chances[index]) for index in order}
            yield Prediction(sample.name, self.classes[order[0]], float(chances.max()), ranked)

    def engine(self, device: str, images: int) -> Engine:
        """It needs no download: if it isn't cached, it is made from the run's own model."""
        require_choice("device", device, "auto", "cpu", "gpu")
        # A GPU server that was set up by hand may lack OpenVINO.
        if device == "auto" and images < _FEWEST_FOR_GPU and find_spec("openvino"):
            device = "cpu"
        self.require_unchanged()
        if device not in self._engines:
            identity = Identity(**self.metrics["backbone"])
            backbone = Backbone(identity, self._load_backbone)
            precision = "float32" if self.metrics["precision"] == "float32" else "auto"
            self._engines[device] = choose_engine(backbone, precision, device)
        return self._engines[device]

    def require_unchanged(self) -> None:
        """The scores, the head's own file and the cached engine all belong to the trained model."""
        found = model_file.checksums(self.folder / MODEL)
        if any(self.metrics.get(name, checksum) != checksum for name, checksum in found.items()):
            raise FlowersError(
                f"{self.folder / MODEL} has changed since it was trained. Put the original back, "
                "and use the changed model with Keras itself."
            )

    def _load_backbone(self) -> Any:
        return model_file.load(self.folder / MODEL).get_layer("backbone")


def _read_metrics(folder: Path) -> dict[str, Any]:
    if not (folder / METRICS).is_file():
        around, cause = folder, f"it has no {METRICS}"
        if not folder.is_dir():
            around, cause = folder.parent, "there is no such folder"
        runs = sorted(path.parent for path in around.glob(f"*/{METRICS}"))
        example = f", such as {runs[-1]}" if runs else ""
        raise FlowersError(f"{folder} isn't a finished run: {cause}. Name a run's folder{example}.")
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
        version = int(metrics["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise FlowersError(f"{folder / METRICS} is damaged. Copy the run folder again.") from error
    if version > FORMAT_VERSION:
        raise FlowersError(
            f"{folder} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade flowers."
        )
    return metrics
