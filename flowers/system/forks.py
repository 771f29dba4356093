"""Refuses work that would hang in a forked process.

A fork copies a library's state but none of its threads, so the copy waits for them forever.
"""

import ctypes
import os
import sys
import threading
import weakref

from flowers.errors import FlowersError

_LIBRARIES_WITH_THREADS = ("openvino", "keras", "tensorflow", "jax", "torch")
_inherited: set[str] = set()
_owners_of_threads: weakref.WeakSet[object] = weakref.WeakSet()


def require_not_inherited(library: str) -> None:
    if library in _inherited:
        raise FlowersError(
            f"This process was forked from one that had loaded {library}, which can't work after "
            'a fork. Start processes with multiprocessing.get_context("spawn"), or use threads.'
        )


def never_free_in_a_child(owner_of_threads: object) -> None:
    """Freeing it waits for its threads, so a forked process would hang when it exits."""
    _owners_of_threads.add(owner_of_threads)


class Lock:
    """A lock that is free in a forked child, where the thread that held it doesn't exist."""

    def __init__(self) -> None:
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_error: object) -> None:
        self._lock.release()

    def _renew(self) -> None:
        self._lock = threading.Lock()


def _after_fork() -> None:
    for owner in _owners_of_threads:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
    _inherited.update(name for name in _LIBRARIES_WITH_THREADS if sys.modules.get(name))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
