"""Imports of Keras and TensorFlow. They take seconds, so they wait until they are needed."""

import functools
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import ModuleType

from flowers.errors import FlowersError
from flowers.system import forks, process
from flowers.system.keras_types import Layer, Model

_OPTIONAL_FOR_KERAS = ("jax", "scipy", "sklearn", "pandas", "matplotlib", "boto3")
_importing = threading.RLock()


def load_keras() -> ModuleType:
    forks.require_not_inherited("keras")
    keras = _import_keras()
    forks.require_not_inherited(keras.backend.backend())
    return keras


def load_tensorflow() -> ModuleType:
    forks.require_not_inherited("tensorflow")
    return _import_tensorflow()


def backend() -> str:
    """The library that Keras computes with: "tensorflow", "jax" or "torch"."""
    return load_keras().backend.backend()


@contextmanager
def loading_keras() -> Iterator[Callable[[], object]]:
    """Yield a function that starts to import Keras in the background, and wait for that at the end.

    An import uses one core, and would leave the others idle. Start it before work that seldom
    needs the interpreter's lock. Reading files needs it all the time, and would crawl.
    """
    pool = ThreadPoolExecutor(1)

    @functools.cache
    def start() -> Future[ModuleType]:
        return pool.submit(load_keras)

    try:
        yield start
        loading = start()
    finally:
        with process.uninterrupted():
            pool.shutdown()
    loading.result()


def on_device(device: str) -> AbstractContextManager[object]:
    """Keep Keras on the CPU if `device` is "cpu". It takes a GPU by itself."""
    if device != "cpu":
        return nullcontext()
    # PyTorch would move each new variable from "cpu" to "cpu:0", and that copy can't be trained.
    return load_keras().device("cpu" if backend() == "torch" else "cpu:0")


@contextmanager
def float32_by_default() -> Iterator[None]:
    """Keep a caller's mixed precision from the head and the cache. Each thread has its own."""
    if "keras" not in sys.modules:
        yield
        return
    config = load_keras().config
    callers_policy = config.dtype_policy()
    config.set_dtype_policy("float32")
    try:
        yield
    finally:
        config.set_dtype_policy(callers_policy)


def with_precision(model: Model, policy: str) -> Model:
    """The float32 model under one of Keras's dtype policies, such as "mixed_float16"."""
    if policy == "float32":
        return model

    def remade(layer: Layer) -> Layer:
        config = layer.get_config()
        if "dtype" in config:  # A bare operation has none.
            config["dtype"] = policy
        return type(layer).from_config(config)

    clone = load_keras().models.clone_model(model, clone_function=remade, recursive=True)
    clone.set_weights(model.get_weights())
    return clone


@functools.cache
def _import_keras() -> ModuleType:
    try:
        with _importing, process.large_import(_unused_packages()):
            import keras

            if keras.backend.backend() == "tensorflow":
                _import_tensorflow()
    except ModuleNotFoundError as error:
        raise FlowersError(
            f"Keras can't start without {error.name}. Install it, or set KERAS_BACKEND to a "
            "backend that you have: tensorflow, jax or torch."
        ) from error
    return keras


@functools.cache
def _import_tensorflow() -> ModuleType:
    with _importing, process.large_import(_unused_packages()):
        import tensorflow

        if process.is_owned():
            tensorflow.config.list_physical_devices()  # Looking for CUDA is noisy too.
            tensorflow.get_logger().setLevel(logging.ERROR)
    return tensorflow


def _unused_packages() -> tuple[str, ...]:
    """What Keras and TensorFlow import wherever it is installed. JAX needs some of it."""
    saved = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    choice = os.environ.get("KERAS_BACKEND") or (saved.read_text() if saved.is_file() else "")
    return () if "jax" in choice else _OPTIONAL_FOR_KERAS
