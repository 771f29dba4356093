"""Tuning that changes the whole process.

It happens only inside `owned`, which the command line enters. As a library, flowers leaves the
program that imported it as it was.
"""

import ctypes
import gc
import io
import os
import platform
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stderr
from pathlib import Path

from flowers.system import console
from flowers.system.parallel import SharedChange

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # From glibc's malloc.h.
_MALLOC_MEGABYTES = {_M_TRIM_THRESHOLD: 128, _M_TOP_PAD: 64, _M_MMAP_THRESHOLD: 16}
_SHORT_SWITCH_SECONDS = 2e-4


def owned() -> AbstractContextManager[None]:
    """Declare that the process runs nothing but flowers, and tune it for that."""
    return _ownership


def is_owned() -> bool:
    return _ownership.is_active


def take_gpu_memory_gradually() -> None:
    """Take it as it is needed, so that runs can share a card."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def silenced() -> AbstractContextManager[None]:
    """Discard what libraries write to standard error. flowers's own remarks still show."""
    return _silence if is_owned() else nullcontext()


@contextmanager
def large_import(unused_packages: Iterable[str]) -> Iterator[None]:
    """Make an import that takes seconds quiet, and quicker.

    `unused_packages` are those that it would import wherever they are installed, to no purpose.
    """
    if not is_owned():
        yield
        return
    with uninterrupted(), silenced(), hidden(unused_packages), _no_collection(), _short_switches():
        yield


@contextmanager
def hidden(packages: Iterable[str]) -> Iterator[None]:
    """Make importing these fail meanwhile, unless they are imported already."""
    absent = [name for name in packages if name not in sys.modules]
    for name in absent:
        sys.modules[name] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the end. A big import would swallow it, or report it as a failure."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    has_usual_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (is_owned() and is_main_thread and has_usual_handler):
        yield
        return
    received = []
    signal.signal(signal.SIGINT, lambda number, _frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if received:
        raise KeyboardInterrupt


@contextmanager
def _tuned() -> Iterator[None]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    take_gpu_memory_gradually()
    _reuse_freed_memory()
    with console.own_stream():
        yield


def _reuse_freed_memory() -> None:
    """Stop glibc from returning every batch's buffers to the system and faulting in new ones."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, megabytes in _MALLOC_MEGABYTES.items():
            ctypes.CDLL(None).mallopt(parameter, megabytes << 20)


@contextmanager
def _standard_error_discarded() -> Iterator[None]:
    """TensorFlow's C++ writes to the descriptor itself, whatever its log level."""
    if not console.can_redirect_descriptor():
        with redirect_stderr(io.StringIO()):
            yield
        return
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(original, 2)
        os.close(original)


@contextmanager
def _no_collection() -> Iterator[None]:
    """An import makes a million objects and no garbage."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.freeze()
            gc.enable()


@contextmanager
def _short_switches() -> Iterator[None]:
    """Otherwise the importing thread keeps the others waiting for the interpreter's lock."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SHORT_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


_ownership = SharedChange(_tuned)
_silence = SharedChange(_standard_error_discarded)
