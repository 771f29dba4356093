"""Messages name settings and flags. Called from Python, they name the arguments instead."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from flowers.errors import FlowersError

_arguments: ContextVar[Mapping[str, str] | None] = ContextVar("arguments", default=None)


@contextmanager
def naming(arguments: Mapping[str, str]) -> Iterator[None]:
    """`arguments` has what a Python caller writes, by what the command line takes."""
    token = _arguments.set(arguments)
    try:
        yield
    except FlowersError as error:
        error.args = (reworded(str(error)),)
        raise
    finally:
        _arguments.reset(token)


def reworded(text: str) -> str:
    for typed, argument in (_arguments.get() or {}).items():
        # Only as whole words, since `data.labels.txt` is a file's name.
        text = re.sub(rf"(?<![\w./-]){re.escape(typed)}(?![\w/-]|\.\w)", argument, text)
    return text
