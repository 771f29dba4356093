"""The Keras model itself as an engine, on any backend. A GPU runs it in mixed precision."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np

from flowers.backbones.architecture import Backbone
from flowers.engines import compiling, memory, predictors
from flowers.engines.batches import FixedBatches
from flowers.engines.engine import FLOAT32, MIXED_FLOAT16, Engine, Network
from flowers.engines.reference import Reference
from flowers.system import cache_folder, console, framework
from flowers.system.framework import load_keras, load_tensorflow
from flowers.system.keras_types import Model
from flowers.system.parallel import SharedChange

_VERSION = 1
_BATCH_SIZES = {"cpu": 8, "gpu": 128}  # For each device.
_VERDICT = "agrees.json"


def keras_engine(backbone: Backbone, precision: str, device: str, hardware: str) -> Engine:
    """`precision` is "auto" or "float32"."""
    with memory.explained():
        gpus = predictors.tensorflow_gpus() if device == "gpu" else []
    replicas = max(1, len(gpus))
    networks = cache(partial(_start, backbone, device, gpus))

    def start_in(precision: str, images: int = 0) -> Network:
        is_long_job = images >= compiling.FEWEST_IMAGES_TO_PREDICT
        return networks(precision, is_long_job)

    if precision == "auto" and device == "gpu":
        precision = _checked_precision(backbone, hardware, start_in)
    else:
        precision = FLOAT32
    return Engine(
        backbone,
        device=device,
        hardware=f"{replicas} x {hardware}" if replicas > 1 else hardware,
        name=f"keras-{framework.backend()}",
        precision=precision,
        version=_VERSION,
        start=partial(start_in, precision),
        batch_size=_BATCH_SIZES[device] * replicas,
    )


def _checked_precision(
    backbone: Backbone, hardware: str, start_in: Callable[[str], Network]
) -> str:
    """Mixed float16, unless this network overflows or drifts in it. The verdict is cached."""

    def check(folder: Path) -> None:
        with framework.float32_by_default(), framework.on_device("cpu"):
            reference = Reference(backbone.build())
        try:
            agrees = reference.accepts(start_in(MIXED_FLOAT16), MIXED_FLOAT16)
            problem = "it changes the features"
        except (ValueError, NotImplementedError) as error:  # The device lacks an operation in it.
            agrees, problem = False, str(error).partition("\n")[0]
        if not agrees:
            console.say(f"Using float32 instead of float16 for this network: {problem}.")
        (folder / _VERDICT).write_text(json.dumps(agrees))

    key = (backbone.identity, _VERSION, framework.backend(), load_keras().__version__, hardware)
    name = f"{backbone.identity.name}-{MIXED_FLOAT16}"
    folder = cache_folder.cached_folder("engines", name, key, check)
    return MIXED_FLOAT16 if json.loads((folder / _VERDICT).read_text()) else FLOAT32


def _start(
    backbone: Backbone, device: str, gpus: list[str], precision: str, is_long_job: bool
) -> Network:
    def build() -> Model:
        keras = load_keras()
        network = framework.with_precision(backbone.build(), precision)
        images = keras.Input(network.input_shape[1:], dtype="uint8")
        return keras.Model(images, network(keras.ops.cast(images, "float32")))

    predict: Callable[[np.ndarray], np.ndarray]
    with memory.explained(), framework.float32_by_default(), framework.on_device(device):
        if len(gpus) > 1:
            predict = predictors.OnEveryGpu(build, gpus)
        else:
            predict = predictors.OnOneDevice(build(), device, is_long_job)

    def predict_exactly(batch: np.ndarray) -> np.ndarray:
        with _true_float32():
            return predict(batch)

    run_batch = predict_exactly if precision == FLOAT32 and device == "gpu" else predict
    return FixedBatches(run_batch, _BATCH_SIZES[device], replicas=max(1, len(gpus)))


def _true_float32() -> AbstractContextManager[object]:
    """Recent cards round float32 products to 19 bits, unless they are told not to."""
    if framework.backend() == "jax":
        import jax

        return jax.default_matmul_precision("float32")
    return _tensor_float_32_off


@contextmanager
def _without_tensor_float_32() -> Iterator[None]:
    """In TensorFlow and PyTorch, that is a setting of the whole process."""
    with ExitStack() as undo:
        if framework.backend() == "tensorflow":
            config = load_tensorflow().config.experimental
            allow = config.enable_tensor_float_32_execution
            undo.callback(allow, config.tensor_float_32_execution_enabled())
            allow(False)
        else:
            from torch.backends import cudnn

            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        yield


_tensor_float_32_off = SharedChange(_without_tensor_float_32)
