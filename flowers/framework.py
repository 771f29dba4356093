"""Imports of Keras and TensorFlow. They take seconds, so they wait until they are needed."""

import functools
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from flowers import console
from flowers.errors import FlowersError

_ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # Take GPU memory as needed, so that runs can share a card.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
_SHORT_TURN_SECONDS = 2e-4

_needless: list[str] = []
_importing = threading.RLock()


def skip_optional_imports() -> None:
    """For a process that runs only flowers. Keras and TensorFlow import these wherever they are
    installed, which takes seconds, and flowers uses none of them."""
    chosen = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    saved = chosen.read_text() if chosen.is_file() else ""
    if "jax" not in os.environ.get("KERAS_BACKEND", saved):
        _needless[:] = ["jax", "scipy", "sklearn", "pandas", "matplotlib", "boto3"]


@functools.cache
def load_keras() -> Any:
    try:
        with _quiet_start():
            import keras

            if keras.backend.backend() == "tensorflow":
                load_tensorflow()
    except ModuleNotFoundError as error:
        raise FlowersError(
            f"Keras can't start without {error.name}. Install it, or set KERAS_BACKEND to a "
            "backend that you have: tensorflow, jax or torch."
        ) from error
    return keras


@contextmanager
def loading_keras() -> Iterator[Callable[[], object]]:
    """Gives a function that starts to import Keras in the background, and waits for that at the
    end. An import uses one core, and would leave the others idle.

    Start it before work that seldom needs the interpreter's lock. Reading files needs it all the
    time, and would crawl.
    """

    def load() -> None:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SHORT_TURN_SECONDS)  # Or it keeps the other threads waiting.
        try:
            load_keras()
        finally:
            sys.setswitchinterval(usual)

    with console.own_stream(), ThreadPoolExecutor(1) as pool:
        start = functools.cache(lambda: pool.submit(load))
        try:
            yield start
            loading = start()
        finally:
            with _uninterrupted():
                pool.shutdown()
    loading.result()


@functools.cache
def load_tensorflow() -> Any:
    with _quiet_start():
        import tensorflow

        tensorflow.config.list_physical_devices()  # Looking for CUDA is noisy too.
    tensorflow.get_logger().setLevel(logging.ERROR)
    return tensorflow


def on_device(device: str) -> AbstractContextManager[object]:
    """Keeps Keras on the CPU when asked to. It takes a GPU by itself."""
    if device != "cpu":
        return nullcontext()
    keras = load_keras()
    # PyTorch would move each new variable from "cpu" to "cpu:0", and that copy can't be trained.
    return keras.device("cpu" if keras.backend.backend() == "torch" else "cpu:0")


@contextmanager
def float32_by_default() -> Iterator[None]:
    """A caller's global mixed precision must reach neither the head nor a cached model."""
    if "keras" not in sys.modules:
        yield
        return
    config = load_keras().config
    callers = config.dtype_policy()
    config.set_dtype_policy("float32")
    try:
        yield
    finally:
        config.set_dtype_policy(callers)


def set_precision(model: Any, policy: str) -> None:
    for layer in model._flatten_layers():  # `layers` leaves out those inside an attention layer.
        layer.dtype_policy = policy


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the end. A big import would swallow it, or report it as a failure."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    held = []
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if held:
        raise KeyboardInterrupt


@contextmanager
def _hidden(packages: list[str]) -> Iterator[None]:
    absent = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


@contextmanager
def _quiet_start() -> Iterator[None]:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with _uninterrupted(), _importing, console.silenced(), _hidden(_needless):
        was_collecting = gc.isenabled()
        gc.disable()  # The import makes a million objects and no garbage.
        try:
            yield
        finally:
            if was_collecting:
                gc.freeze()
                gc.enable()
