"""The export formats: how each is written, and how its own runtime opens it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from flowers.errors import FlowersError
from flowers.model import keras_file, onnx_file, tflite_file
from flowers.model.keras_file import Classify
from flowers.system import framework
from flowers.system.framework import load_tensorflow
from flowers.system.keras_types import Model


@dataclass(frozen=True)
class Format:
    write: Callable[[Model, Path, bool], object] | None
    """It is told whether to round to int8. None for a copy of the run's own file."""
    open: Callable[[Path], Classify]
    suffix: str
    needs: tuple[str, ...] = ()
    """The packages that writing and opening it take."""
    has_int8: bool = False

    def require_available(self) -> None:
        if missing := [name for name in self.needs if not find_spec(name)]:
            remedy = (
                "pip install tensorflow"
                if "tensorflow" in missing
                else 'pip install ".[onnx]" in the clone'
            )
            raise FlowersError(f"This format needs {', '.join(missing)}. Run {remedy}.")
        if self.needs and framework.backend() != "tensorflow":
            raise FlowersError(
                "This format is written by TensorFlow. Set KERAS_BACKEND=tensorflow."
            )


def _write_savedmodel(model: Model, path: Path, is_int8: bool) -> None:
    model.export(str(path), format="tf_saved_model", verbose=False)


def _open_savedmodel(path: Path) -> Classify:
    model = load_tensorflow().saved_model.load(str(path))
    return lambda images: model.serve(images).numpy()


FORMATS = {
    "keras": Format(None, lambda path: keras_file.as_function(keras_file.load(path)), ".keras"),
    "savedmodel": Format(_write_savedmodel, _open_savedmodel, "", ("tensorflow",)),
    "tflite": Format(
        tflite_file.write, tflite_file.load, ".tflite", ("tensorflow",), has_int8=True
    ),
    "onnx": Format(
        onnx_file.write,
        onnx_file.load,
        ".onnx",
        ("tensorflow", "tf2onnx", "onnx", "onnxruntime"),
        has_int8=True,
    ),
}
