"""The Keras model itself as an engine, on any backend. A GPU runs it in mixed precision."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np

from flowers.backbones.architecture import Backbone
from flowers.engines.batches import FixedBatches
from flowers.engines.engine import FLOAT32, MIXED_FLOAT16, Engine, Network
from flowers.engines.reference import Reference
from flowers.engines.replicas import Replicas
from flowers.system import cache_folder, console, framework, process
from flowers.system.framework import load_keras, load_tensorflow
from flowers.system.parallel import SharedChange

_VERSION = 1
_BATCH_SIZES = {"cpu": 8, "gpu": 128}  # For each device.
_VERDICT = "agrees.json"


def keras_engine(backbone: Backbone, precision: str, device: str, hardware: str) -> Engine:
    """`precision` is "auto" or "float32"."""
    _keep_compiled_code()
    with process.silenced():
        replicas = Replicas(device)
    start_in = cache(partial(_start, backbone, replicas))
    if precision == "auto" and device == "gpu":
        precision = _checked_precision(backbone, hardware, start_in)
    else:
        precision = FLOAT32
    return Engine(
        backbone,
        device=device,
        hardware=f"{replicas.count} x {hardware}" if replicas.count > 1 else hardware,
        name=f"keras-{framework.backend()}",
        precision=precision,
        version=_VERSION,
        start=partial(start_in, precision),
        batch_size=_BATCH_SIZES[device] * replicas.count,
    )


def _checked_precision(
    backbone: Backbone, hardware: str, start_in: Callable[[str], Network]
) -> str:
    """Mixed float16, unless this network overflows or drifts in it. The verdict is cached."""

    def check(folder: Path) -> None:
        with process.silenced(), framework.float32_by_default(), framework.on_device("cpu"):
            reference = Reference(backbone.build())
        agrees = reference.accepts(start_in(MIXED_FLOAT16), MIXED_FLOAT16)
        if not agrees:
            console.say("Using float32 for this network, since float16 changes its features.")
        (folder / _VERDICT).write_text(json.dumps(agrees))

    key = (backbone.identity, _VERSION, framework.backend(), load_keras().__version__, hardware)
    name = f"{backbone.identity.name}-{MIXED_FLOAT16}"
    folder = cache_folder.cached_folder("engines", name, key, check)
    return MIXED_FLOAT16 if json.loads((folder / _VERDICT).read_text()) else FLOAT32


def _start(backbone: Backbone, replicas: Replicas, precision: str) -> Network:
    keras = load_keras()
    with process.silenced(), framework.float32_by_default(), replicas.scope():
        network = framework.with_precision(backbone.build(), precision)
        images = keras.Input(network.input_shape[1:], dtype="uint8")
        model = keras.Model(images, network(keras.ops.cast(images, "float32")))
        predict = replicas.predictor(model)

    def predict_exactly(batch: np.ndarray) -> np.ndarray:
        with _no_tensor_float_32:
            return predict(batch)

    run_batch = predict_exactly if precision == FLOAT32 else predict
    return FixedBatches(run_batch, _BATCH_SIZES[replicas.device], replicas.count)


def _keep_compiled_code() -> None:
    """JAX can keep it between runs, by a setting of the whole process."""
    if framework.backend() == "jax" and process.is_owned():
        import jax

        if not jax.config.jax_compilation_cache_dir:
            folder = cache_folder.folder_for_library("compiled", "jax", jax.__version__)
            jax.config.update("jax_compilation_cache_dir", str(folder))


@contextmanager
def _true_float32() -> Iterator[None]:
    """Recent cards round float32 products to 19 bits, unless they are told not to."""
    with ExitStack() as undo:
        if framework.backend() == "tensorflow":
            config = load_tensorflow().config.experimental
            allow = config.enable_tensor_float_32_execution
            undo.callback(allow, config.tensor_float_32_execution_enabled())
            allow(False)
        elif framework.backend() == "jax":
            import jax

            choose = partial(jax.config.update, "jax_default_matmul_precision")
            undo.callback(choose, jax.config.jax_default_matmul_precision)
            choose("float32")
        else:
            from torch.backends import cudnn

            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        yield


_no_tensor_float_32 = SharedChange(_true_float32)
