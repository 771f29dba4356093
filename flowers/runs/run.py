"""A finished run: its figures, and predictions from its model."""

from collections.abc import Sequence
from pathlib import Path

from flowers.data import inputs
from flowers.data.images.pixels import TrainedPixels
from flowers.errors import explained_os_errors
from flowers.model.classifier import Prediction
from flowers.runs import manifest
from flowers.settings import DataSettings
from flowers.system import forks
from flowers.system.keras_types import Model
from flowers.system.run_files import MODEL


class Run:
    """Threads may share one. It pickles as the path of its folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.parent if folder.name == MODEL else folder
        self.metrics = manifest.read(self.folder)
        self.classes: list[str] = self.metrics["classes"]
        self.pixels = TrainedPixels.from_json(self.metrics.get("pixels", {}))
        self.classifier = manifest.classifier_of(self.folder, self.metrics)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def __reduce__(self) -> tuple[type["Run"], tuple[Path]]:
        return Run, (self.classifier.model_path.parent,)

    @property
    def model(self) -> Model:
        """The Keras model: RGB 0-255 of any size in, probabilities out."""
        forks.require_not_inherited("keras")
        return self.classifier.keras_model

    def predict(
        self, images: object, device: str = "auto", value_range: Sequence[float] | None = None
    ) -> list[Prediction]:
        """Classify a path (file, folder, glob, any source), array or Pillow image, or a list.

        Arrays are read with the range of values that the run was trained with, unless
        `value_range` gives their (black, white).
        """
        settings = DataSettings(value_range=None if value_range is None else list(value_range))
        with explained_os_errors():
            samples = inputs.gather(images, settings, self.pixels)
            return list(self.classifier.predict(samples, device))
