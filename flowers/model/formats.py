"""The export formats: how each is written, and how its own runtime opens it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from flowers.data.images.decode import decode
from flowers.errors import FlowersError
from flowers.model import keras_file, onnx_file, tracing
from flowers.model.classifier import Classifier
from flowers.model.keras_file import Classify
from flowers.system import framework
from flowers.system.framework import load_tensorflow


@dataclass(frozen=True)
class Format:
    write: Callable[[Classifier, Path], object]
    open: Callable[[Path], Classify]
    suffix: str
    needs: tuple[str, ...] = ()
    """The packages that writing and opening it take."""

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


def _write_savedmodel(classifier: Classifier, path: Path) -> None:
    classifier.keras_model.export(str(path), format="tf_saved_model", verbose=False)


def _open_savedmodel(path: Path) -> Classify:
    model = load_tensorflow().saved_model.load(str(path))
    return lambda images: model.serve(images).numpy()


def _write_tflite(classifier: Classifier, path: Path) -> None:
    """LiteRT has no antialiased resize, so this takes images at the model's size."""
    function = tracing.after_resizing(classifier, "images", batch=1)
    converter = load_tensorflow().lite.TFLiteConverter.from_concrete_functions([function])
    path.write_bytes(converter.convert())


def _open_tflite(path: Path) -> Classify:
    interpreter = load_tensorflow().lite.Interpreter(model_content=path.read_bytes())
    interpreter.allocate_tensors()
    (model_input,) = interpreter.get_input_details()
    (model_output,) = interpreter.get_output_details()

    def classify(images: np.ndarray) -> np.ndarray:
        resized = decode(images[0].astype(np.uint8), tuple(model_input["shape"][1:3].tolist()))
        interpreter.set_tensor(model_input["index"], resized[None].astype(np.float32))
        interpreter.invoke()
        return interpreter.get_tensor(model_output["index"])

    return classify


FORMATS = {
    "keras": Format(
        lambda classifier, path: shutil.copyfile(classifier.model_path, path),
        lambda path: keras_file.as_function(keras_file.load(path)),
        ".keras",
    ),
    "savedmodel": Format(_write_savedmodel, _open_savedmodel, "", ("tensorflow",)),
    "tflite": Format(_write_tflite, _open_tflite, ".tflite", ("tensorflow",)),
    "onnx": Format(
        onnx_file.write, onnx_file.load, ".onnx", ("tensorflow", "tf2onnx", "onnx", "onnxruntime")
    ),
}
