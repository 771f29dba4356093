"""The GPU engine: the Keras model itself, compiled, in mixed precision, on any backend."""

import re
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import numpy as np

from flowers import console, storage
from flowers.backbones import Backbone
from flowers.errors import FlowersError
from flowers.features.engine import Engine, Network
from flowers.framework import load_keras, load_tensorflow, silenced
from flowers.parallel import batched

_VERSION = 1
_BATCH_SIZE = 128
_OUT_OF_MEMORY = re.compile(r"resource_?exhausted|out of memory", re.IGNORECASE)


def gpu_engine(backbone: Backbone, precision: str, hardware: str) -> Engine:
    precision = "mixed_float16" if precision == "auto" else precision
    _configure(load_keras().backend.backend())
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
    with silenced():
        network = backbone.build()
    for layer in network.layers:
        layer.dtype_policy = precision
    images = keras.Input(network.input.shape[1:], dtype="uint8")
    model = keras.Model(images, network(keras.ops.cast(images, "float32")))
    # PyTorch runs eagerly, as Keras has it by default: its compiler needs a C toolchain.
    model.compile(jit_compile=keras.backend.backend() != "torch")
    return _FixedBatches(model)


def _configure(backend: str) -> None:
    """Keep compiled code between runs, and make float32 mean float32 rather than TF32."""
    if backend == "tensorflow":
        load_tensorflow().config.experimental.enable_tensor_float_32_execution(False)
    elif backend == "jax":
        import jax

        jax.config.update("jax_default_matmul_precision", "float32")
        if not jax.config.jax_compilation_cache_dir:
            folder = storage.cache_entry("compiled", "jax", jax.__version__)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    else:
        import torch

        torch.backends.cudnn.allow_tf32 = False


class _FixedBatches:
    """Pads every batch to one shape, so that the model compiles once. It shrinks to fit memory."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._batch = np.zeros((_BATCH_SIZE, *model.input.shape[1:]), np.uint8)
        self._is_compiled = False

    def __call__(self, images: list[np.ndarray]) -> np.ndarray:
        while True:
            try:
                return np.concatenate(list(map(self._run, batched(images, len(self._batch)))))
            except Exception as error:  # Each backend has its own kind.
                if not _OUT_OF_MEMORY.search(f"{type(error).__name__} {error}"):
                    raise
                if len(self._batch) == 1:
                    raise FlowersError(
                        "The GPU has too little free memory for one image. Stop other programs "
                        "on it, or use device=cpu."
                    ) from error
            self._batch, self._is_compiled = self._batch[: len(self._batch) // 2], False
            console.say(f"The GPU is out of memory. Going on with batches of {len(self._batch)}.")

    def _run(self, images: list[np.ndarray]) -> np.ndarray:
        np.stack(images, out=self._batch[: len(images)])
        with _without_gradients(), nullcontext() if self._is_compiled else silenced():
            features = self._model.predict_on_batch(self._batch)
        self._is_compiled = True
        return features[: len(images)].astype(np.float32)


def _without_gradients() -> Any:
    if load_keras().backend.backend() != "torch":
        return nullcontext()
    import torch

    return torch.no_grad()
