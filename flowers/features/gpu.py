"""The GPU engine: the Keras model itself, compiled, in mixed precision, on any backend."""

from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import numpy as np

from flowers import storage
from flowers.backbones import Backbone
from flowers.features.engine import Engine, Network
from flowers.framework import load_keras, load_tensorflow

_VERSION = 1
_BATCH_SIZE = 128


def gpu_engine(backbone: Backbone, precision: str, hardware: str) -> Engine:
    precision = "mixed_float16" if precision == "auto" else precision
    return Engine(
        backbone,
        device="gpu",
        hardware=hardware,
        name=f"keras-{load_keras().backend.backend()}",
        precision=precision,
        version=_VERSION,
        batch_size=_BATCH_SIZE,
        threads=1,
        start=cache(partial(_start, backbone, precision)),
    )


def _start(backbone: Backbone, precision: str) -> Network:
    keras = load_keras()
    _configure(keras.backend.backend(), precision)
    network = backbone.build()
    for layer in network.layers:
        layer.dtype_policy = precision
    images = keras.Input(network.input.shape[1:], dtype="uint8")
    features = network(keras.ops.cast(images, "float32"))
    model = keras.Model(images, features)
    # Under PyTorch, compiling takes longer than extracting most data sets does.
    model.compile(jit_compile=keras.backend.backend() != "torch")
    return _FixedBatches(model)


def _configure(backend: str, precision: str) -> None:
    """Keep compiled code between runs, and make float32 mean float32 rather than TF32."""
    exact = precision == "float32"
    if backend == "tensorflow":
        load_tensorflow().config.experimental.enable_tensor_float_32_execution(not exact)
    elif backend == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", "float32" if exact else None)
        if not jax.config.jax_compilation_cache_dir:
            jax.config.update(
                "jax_compilation_cache_dir",
                str(storage.cache_entry("compiled", "jax", jax.__version__)),
            )
    else:
        import torch

        torch.backends.cudnn.allow_tf32 = not exact


class _FixedBatches:
    """Pads every batch to one shape, so that the model compiles once."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._batch = np.zeros((_BATCH_SIZE, *model.input.shape[1:]), np.uint8)

    def __call__(self, images: list[np.ndarray]) -> np.ndarray:
        np.stack(images, out=self._batch[: len(images)])
        with _without_gradients():
            return self._model.predict_on_batch(self._batch)[: len(images)].astype(np.float32)


def _without_gradients() -> Any:
    if load_keras().backend.backend() != "torch":
        return nullcontext()
    import torch

    return torch.no_grad()
