"""The export formats: how each is written, and how its own runtime opens it."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from flowers.data.decode import decode
from flowers.errors import FlowersError
from flowers.framework import load_keras, load_tensorflow
from flowers.results import model_file
from flowers.results.model_file import Classifier
from flowers.results.run import Run
from flowers.run_files import MODEL

_ONNX_OPSET = 18  # The first whose Resize can antialias.
_ONNX_PASSES = ("optimize_transpose", "fold_constants", "einsum_optimizer")


@dataclass(frozen=True)
class Format:
    write: Callable[[Run, Path], object]
    open: Callable[[Path], Classifier]
    suffix: str
    needs: tuple[str, ...] = ()

    def require_available(self) -> None:
        if missing := [name for name in self.needs if not find_spec(name)]:
            remedy = (
                "pip install tensorflow"
                if "tensorflow" in missing
                else 'pip install ".[onnx]" in the clone'
            )
            raise FlowersError(f"This format needs {', '.join(missing)}. Run {remedy}.")
        if self.needs and load_keras().backend.backend() != "tensorflow":
            raise FlowersError(
                "This format is written by TensorFlow. Set KERAS_BACKEND=tensorflow."
            )


def _after_resizing(run: Run, batch: int | None) -> tuple[Any, Any]:
    """The model from its fixed input size on, as a function and the signature of that."""
    tf, size = load_tensorflow(), run.metrics["backbone"]["size"]
    backbone, head = run.model.get_layer("backbone"), run.model.get_layer("probabilities")
    signature = [
        tf.TensorSpec((batch, size, size, 3), name="resized" if batch is None else "images")
    ]
    function = tf.function(
        lambda x: {"probabilities": head(backbone(x))}, signature, autograph=False
    )
    return function, signature


def _write_savedmodel(run: Run, path: Path) -> None:
    run.model.export(str(path), format="tf_saved_model", verbose=False)


def _open_savedmodel(path: Path) -> Classifier:
    model = load_tensorflow().saved_model.load(str(path))
    return lambda images: model.serve(images).numpy()


def _write_tflite(run: Run, path: Path) -> None:
    """LiteRT has no antialiased resize, so this takes images at the model's size."""
    function, _ = _after_resizing(run, batch=1)
    converter = load_tensorflow().lite.TFLiteConverter
    path.write_bytes(
        converter.from_concrete_functions([function.get_concrete_function()]).convert()
    )


def _open_tflite(path: Path) -> Classifier:
    interpreter = load_tensorflow().lite.Interpreter(model_content=path.read_bytes())
    interpreter.allocate_tensors()
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()

    def classify(images: np.ndarray) -> np.ndarray:
        resized = decode(images[0].astype(np.uint8), int(given["shape"][1]))
        interpreter.set_tensor(given["index"], resized[None].astype(np.float32))
        interpreter.invoke()
        return interpreter.get_tensor(taken["index"])

    return classify


def _write_onnx(run: Run, path: Path) -> None:
    """tf2onnx can't translate TensorFlow's antialiased resize, so ONNX's own goes in front."""
    from unittest import mock

    import onnx
    import tf2onnx.optimizer
    from onnx import helper

    function, signature = _after_resizing(run, batch=None)
    # Each pass of the optimiser keeps a copy of all weights, and with this unset makes another.
    os.environ["TF2ONNX_CATCH_ERRORS"] = "FALSE"
    passes = {name: tf2onnx.optimizer._optimizers[name] for name in _ONNX_PASSES}
    with mock.patch.object(tf2onnx.optimizer, "_optimizers", passes):
        model, _ = tf2onnx.convert.from_function(
            function, signature, opset=_ONNX_OPSET, custom_op_handlers={"Erfc": (_erfc, [])}
        )
    graph, size = model.graph, run.metrics["backbone"]["size"]
    graph.initializer.append(helper.make_tensor("size", onnx.TensorProto.INT64, [2], [size, size]))
    front = [
        helper.make_node("Transpose", ["images"], ["planes"], perm=[0, 3, 1, 2]),
        # All four sizes, since ONNX Runtime's optimiser mishandles a Resize with `axes`.
        helper.make_node("Shape", ["planes"], ["batch_and_channels"], end=2),
        helper.make_node("Concat", ["batch_and_channels", "size"], ["sizes"], axis=0),
        helper.make_node(
            "Resize",
            ["planes", "", "", "sizes"],
            ["stretched"],
            mode="linear",
            antialias=1,
            exclude_outside=1,
        ),
        helper.make_node("Round", ["stretched"], ["rounded"]),
        helper.make_node("Transpose", ["rounded"], [graph.input[0].name], perm=[0, 2, 3, 1]),
    ]
    for place, node in enumerate(front):
        graph.node.insert(place, node)
    shape: list[str | int] = ["batch", "height", "width", 3]
    graph.input[0].CopyFrom(helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, shape))
    path.write_bytes(model.SerializeToString())


def _erfc(graph: Any, node: Any, *_: Any, **__: Any) -> None:
    """TensorFlow's GELU uses this, and ONNX has only Erf."""
    one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _open_onnx(path: Path) -> Classifier:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports usage by default.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images})[0]


FORMATS = {
    "keras": Format(
        lambda run, path: shutil.copyfile(run.folder / MODEL, path),
        lambda path: model_file.classifier(model_file.load(path)),
        ".keras",
    ),
    "savedmodel": Format(_write_savedmodel, _open_savedmodel, "", ("tensorflow",)),
    "tflite": Format(_write_tflite, _open_tflite, ".tflite", ("tensorflow",)),
    "onnx": Format(
        _write_onnx, _open_onnx, ".onnx", ("tensorflow", "tf2onnx", "onnx", "onnxruntime")
    ),
}
