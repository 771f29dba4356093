"""The TFLite export. LiteRT has no antialiased resize, so it takes images at the model's size."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from flowers.data.images.decode import decode
from flowers.model import int8, tracing
from flowers.model.keras_file import Classify
from flowers.system.framework import load_tensorflow
from flowers.system.keras_types import Model

_PER_CHANNEL_DEQUANTIZE = 5
"""The first version of that operation to take a scale for each channel."""


def write(model: Model, path: Path, is_int8: bool) -> None:
    function = tracing.after_resizing(model, "images", batch=1)
    content = load_tensorflow().lite.TFLiteConverter.from_concrete_functions([function]).convert()
    path.write_bytes(_with_int8_weights(content) if is_int8 else content)


def load(path: Path) -> Classify:
    if find_spec("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter
    else:
        Interpreter = load_tensorflow().lite.Interpreter  # Its deprecated copy of the same.
    interpreter = Interpreter(model_content=path.read_bytes())
    interpreter.allocate_tensors()
    (model_input,) = interpreter.get_input_details()
    (model_output,) = interpreter.get_output_details()

    def classify(images: np.ndarray) -> np.ndarray:
        resized = decode(images[0].astype(np.uint8), tuple(model_input["shape"][1:3].tolist()))
        interpreter.set_tensor(model_input["index"], resized[None].astype(np.float32))
        interpreter.invoke()
        return interpreter.get_tensor(model_output["index"])

    return classify


def _with_int8_weights(content: bytes) -> bytes:
    """Each large kernel becomes the output of a DEQUANTIZE, which XNNPACK runs only once."""
    from tensorflow.lite.python import schema_py_generated as schema
    from tensorflow.lite.tools import flatbuffer_utils

    model, codes = flatbuffer_utils.convert_bytearray_to_object(content), schema.BuiltinOperator
    dequantize = schema.OperatorCodeT()
    dequantize.builtinCode = dequantize.deprecatedBuiltinCode = codes.DEQUANTIZE
    dequantize.version = _PER_CHANNEL_DEQUANTIZE
    model.operatorCodes.append(dequantize)
    filters_axis = {
        codes.CONV_2D: 0,
        codes.FULLY_CONNECTED: 0,
        codes.DEPTHWISE_CONV_2D: 3,
        codes.BATCH_MATMUL: -1,
    }
    graph, unpacking = model.subgraphs[0], []
    users = np.bincount([tensor.buffer for tensor in graph.tensors])
    for operator in graph.operators:
        axis = filters_axis.get(model.operatorCodes[operator.opcodeIndex].builtinCode)
        if axis is None:
            continue
        kernel = graph.tensors[operator.inputs[1]]
        buffer = model.buffers[kernel.buffer]
        if (
            buffer.data is None
            or len(buffer.data) < 4 * int8.FEWEST_WEIGHTS
            or users[kernel.buffer] > 1
        ):
            continue
        axis %= len(kernel.shape)
        integers, scale = int8.rounded(buffer.data.view(np.float32).reshape(kernel.shape), axis)
        buffer.data = integers.ravel().view(np.uint8)

        packed = schema.TensorT()
        packed.shape, packed.type, packed.buffer = (
            kernel.shape,
            schema.TensorType.INT8,
            kernel.buffer,
        )
        packed.quantization = schema.QuantizationParametersT()
        packed.quantization.scale = scale.ravel()
        packed.quantization.zeroPoint = np.zeros(scale.size, np.int64)
        packed.quantization.quantizedDimension = axis
        kernel.buffer = 0  # The empty one.
        step = schema.OperatorT()
        step.opcodeIndex = len(model.operatorCodes) - 1
        step.inputs, step.outputs = [len(graph.tensors)], [operator.inputs[1]]
        graph.tensors.append(packed)
        unpacking.append(step)
    graph.operators[:0] = unpacking
    return flatbuffer_utils.convert_object_to_bytearray(model)
