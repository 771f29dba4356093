"""Any Keras model as a float32 OpenVINO graph, by OpenVINO's own converter."""

import tempfile
import warnings

from flowers.engines.openvino.runtime import CONVERTER_REPORTS_USAGE, openvino
from flowers.errors import CantConvert
from flowers.system import framework, process
from flowers.system.keras_types import Model


def require_available() -> None:
    """The converter can't read JAX's graphs, and only TensorFlow's come in a file as well."""
    readable = ("tensorflow",) if CONVERTER_REPORTS_USAGE else ("tensorflow", "torch")
    if framework.backend() not in readable:
        raise CantConvert(f"OpenVINO can't convert it from {framework.backend()}")


def convert(model: Model) -> openvino.Model:
    """A graph from uint8 (1, height, width, 3) to the model's output."""
    require_available()
    shape = (1, *model.input_shape[1:])
    trace = _from_tensorflow if framework.backend() == "tensorflow" else _from_torch
    try:
        with process.silenced():
            graph = trace(model, shape)
    except (MemoryError, OSError):  # These pass, and must not be remembered as a refusal.
        raise
    except Exception as error:  # Each frontend has its own kinds.
        raise CantConvert(f"OpenVINO can't convert it ({type(error).__name__})") from error
    preprocessor = openvino.preprocess.PrePostProcessor(graph)
    preprocessor.input().tensor().set_element_type(openvino.Type.u8)
    return preprocessor.build()


def _from_tensorflow(model: Model, shape: tuple[int, ...]) -> openvino.Model:
    tf = framework.load_tensorflow()
    signature = [tf.TensorSpec(shape, tf.float32)]
    if CONVERTER_REPORTS_USAGE:  # Reading a file takes the same frontend, and reports nothing.
        with tempfile.TemporaryDirectory() as folder:
            model.export(folder, "tf_saved_model", verbose=False, input_signature=signature)
            return openvino.Core().read_model(folder, config={"ENABLE_MMAP": False})
    function = tf.function(lambda images: model(images, training=False), signature, autograph=False)
    return openvino.convert_model(function.get_concrete_function(), share_weights=False)


def _from_torch(model: Model, shape: tuple[int, ...]) -> openvino.Model:
    import torch

    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(model, torch.zeros(shape), check_trace=False)
        return openvino.convert_model(traced, input=list(shape), share_weights=False)
