"""The ONNX export."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flowers.model import int8, tracing
from flowers.model.keras_file import Classify
from flowers.system.framework import load_tensorflow
from flowers.system.keras_types import Model

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto
    from tensorflow.types.experimental import ConcreteFunction
    from tf2onnx.graph import Graph, Node

_OPSET = 18  # The first whose Resize can antialias.
_INPUT = "images"


def write(model: Model, path: Path, is_int8: bool) -> None:
    converted = _convert(tracing.after_resizing(model, "resized", batch=None))
    if is_int8:
        _round_weights(converted.graph)
    _put_resize_in_front(converted.graph, tracing.shape_of(model))
    path.write_bytes(converted.SerializeToString())


def load(path: Path) -> Classify:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports usage by default.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {_INPUT: images})[0]


def _convert(function: "ConcreteFunction") -> "ModelProto":
    """The steps of `tf2onnx.convert.from_function`, with only the passes that matter.

    Each pass keeps a copy of all weights, and catching its errors would take another.
    """
    from tf2onnx import optimizer, tf_loader, tfonnx

    tf = load_tensorflow()
    inputs, outputs = [function.inputs[0].name], [function.outputs[0].name]
    frozen = tf_loader.from_function(function, inputs, outputs)
    passes = {
        "transposes": optimizer.TransposeOptimizer,
        "constants": optimizer.ConstFoldOptimizer,
        "einsums": optimizer.EinsumOptimizer,
    }
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(frozen, name="")
        graph = tfonnx.process_tf_graph(
            imported,
            opset=_OPSET,
            custom_op_handlers={"Erfc": (_erfc, [])},
            input_names=inputs,
            output_names=outputs,
            tensors_to_rename={outputs[0]: tracing.OUTPUT},
        )
        graph = optimizer.optimize_graph(graph, catch_errors=False, optimizers=passes)
        return graph.make_model("A classifier trained by flowers")


def _erfc(graph: "Graph", node: "Node", *_: object, **__: object) -> None:
    """TensorFlow's GELU uses this, and ONNX has only Erf."""
    one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _round_weights(graph: "GraphProto") -> None:
    """A Cast and a Mul unpack each. Runtimes fold those, and would repeat a DequantizeLinear."""
    from onnx import TensorProto, helper, numpy_helper

    filters_axis = {"Conv": 0, "MatMul": -1, "Gemm": -1}
    axes = {
        node.input[1]: filters_axis[node.op_type]
        for node in graph.node
        if node.op_type in filters_axis
    }
    for tensor in list(graph.initializer):
        name = tensor.name
        if name not in axes or np.prod(tensor.dims) < int8.FEWEST_WEIGHTS:
            continue
        weights = numpy_helper.to_array(tensor)
        integers, scale = int8.rounded(weights, axes[name] % weights.ndim)
        tensor.CopyFrom(numpy_helper.from_array(integers, f"{name}/int8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}/scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}/cast", f"{name}/scale"], [name]))
        graph.node.insert(
            0, helper.make_node("Cast", [f"{name}/int8"], [f"{name}/cast"], to=TensorProto.FLOAT)
        )


def _put_resize_in_front(graph: "GraphProto", size: tuple[int, int]) -> None:
    """tf2onnx can't translate TensorFlow's antialiased resize, so this is ONNX's own."""
    from onnx import TensorProto, helper

    graph.initializer.append(helper.make_tensor("size", TensorProto.INT64, [2], size))
    nodes = [
        helper.make_node("Transpose", [_INPUT], ["planes"], perm=[0, 3, 1, 2]),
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
    for place, node in enumerate(nodes):
        graph.node.insert(place, node)
    shape: list[str | int] = ["batch", "height", "width", 3]
    graph.input[0].CopyFrom(helper.make_tensor_value_info(_INPUT, TensorProto.FLOAT, shape))
