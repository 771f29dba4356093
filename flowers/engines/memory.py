"""Recognises a full GPU, which each library and each of its layers reports in its own way."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from flowers.errors import FlowersError

_FULL_MEMORY = re.compile(
    "|".join(
        (
            "resource_?exhausted",
            "out[ _]?of[ _]?memory",
            "OOM when allocating",
            "Dst tensor is not initialized",
            "ALLOC(ATION)?_FAILED",  # From cuDNN and cuBLAS.
            "cudaErrorMemoryAllocation",
        )
    ),
    re.IGNORECASE,
)
TOO_LITTLE = "The GPU has too little free memory. Stop other programs on it, or use device=cpu."


def tells_of_full_memory(text: str) -> bool:
    return bool(_FULL_MEMORY.search(text))


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, FlowersError):
        return False
    if tells_of_full_memory(f"{type(error).__name__} {error}"):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


@contextmanager
def explained(message: str = TOO_LITTLE) -> Iterator[None]:
    """Turn running out of memory into a `FlowersError`."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise FlowersError(message) from error
        raise
