"""The GPU engine: the Keras model itself, compiled, in mixed precision, on any backend."""

from functools import cache, partial

from flowers import cache_folder, console
from flowers.backbones import Backbone
from flowers.features.batches import FixedBatches
from flowers.features.engine import Engine, Network
from flowers.features.replicas import Replicas
from flowers.framework import load_keras, load_tensorflow, set_precision

_VERSION = 1
_BATCH_SIZE = 128  # For each GPU.


def gpu_engine(backbone: Backbone, precision: str, hardware: str) -> Engine:
    precision = "mixed_float16" if precision == "auto" else precision
    _configure(load_keras().backend.backend())
    with console.silenced():
        replicas = Replicas("gpu")
    return Engine(
        backbone,
        device="gpu",
        hardware=f"{replicas.count} x {hardware}" if replicas.count > 1 else hardware,
        name=f"keras-{load_keras().backend.backend()}",
        precision=precision,
        version=_VERSION,
        batch_size=_BATCH_SIZE * replicas.count,
        threads=1,
        start=cache(partial(_start, backbone, precision, replicas)),
    )


def _start(backbone: Backbone, precision: str, replicas: Replicas) -> Network:
    keras = load_keras()
    with console.silenced(), replicas.scope():
        network = backbone.build()
        set_precision(network, precision)
        images = keras.Input(network.input.shape[1:], dtype="uint8")
        model = keras.Model(images, network(keras.ops.cast(images, "float32")))
    return FixedBatches(replicas.predictor(model), _BATCH_SIZE, replicas.count)


def _configure(backend: str) -> None:
    """Keep compiled code between runs, and make float32 mean float32 rather than TF32."""
    if backend == "tensorflow":
        load_tensorflow().config.experimental.enable_tensor_float_32_execution(False)
    elif backend == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", "float32")
        if not jax.config.jax_compilation_cache_dir:
            folder = cache_folder.folder_for_library("compiled", "jax", jax.__version__)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    else:
        import torch

        torch.backends.cudnn.allow_tf32 = False
