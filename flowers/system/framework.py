"""Imports of Keras and TensorFlow. They take seconds, so they wait until they are needed."""

import functools
import json
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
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
    """The library that Keras computes with, or will: "tensorflow", "jax" or "torch"."""
    if "keras" in sys.modules:
        return load_keras().backend.backend()
    return _configured_backend()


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
    if backend() == "jax" and "cpu" not in (os.environ.get("JAX_PLATFORMS") or "cpu"):
        return nullcontext()  # JAX was told to have no CPU.
    # PyTorch would move each new variable from "cpu" to "cpu:0", and that copy can't be trained.
    return load_keras().device("cpu" if backend() == "torch" else "cpu:0")


@contextmanager
def float32_by_default() -> Iterator[None]:
    """Make new layers float32 on this thread, whatever dtype policy the caller has set."""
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
            if "keras" not in sys.modules and _configured_backend() == "tensorflow":
                _import_tensorflow()
            elif process.is_owned():
                # Keras would import it on first use, which takes seconds and opens the GPUs.
                sys.modules.setdefault("tensorflow", None)  # type: ignore[arg-type]
            import keras
    except ModuleNotFoundError as error:
        raise FlowersError(
            f"Keras can't start without {error.name}. Install it, or set KERAS_BACKEND to a "
            "backend that you have: tensorflow, jax or torch."
        ) from error
    return keras


@functools.cache
def _import_tensorflow() -> ModuleType:
    with _importing, process.large_import(_unused_packages()):
        is_first_import = "tensorflow" not in sys.modules
        import tensorflow

        if is_first_import:  # Otherwise it would take all of a card, even to compute on the CPU.
            for gpu in tensorflow.config.list_physical_devices("GPU"):
                tensorflow.config.experimental.set_memory_growth(gpu, True)
        if process.is_owned():
            tensorflow.get_logger().setLevel(logging.ERROR)
    return tensorflow


def _configured_backend() -> str:
    if os.environ.get("KERAS_BACKEND"):
        return os.environ["KERAS_BACKEND"]
    saved = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    with suppress(OSError, ValueError):
        return json.loads(saved.read_bytes()).get("backend", "tensorflow")
    return "tensorflow"


def _unused_packages() -> tuple[str, ...]:
    """What Keras and TensorFlow import wherever it is installed. JAX needs some of it."""
    return () if _configured_backend() == "jax" else _OPTIONAL_FOR_KERAS
