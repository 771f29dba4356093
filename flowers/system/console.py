"""Terminal output. Results go to standard output; progress and remarks to standard error."""

import difflib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

from tqdm import tqdm

from flowers.system import wording

# Control characters, direction overrides, and the surrogates of file names that aren't UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_streams: list[TextIO] = []


def can_redirect_descriptor() -> bool:
    """On a Windows console, Python's stream fails once descriptor 2 leads elsewhere."""
    return sys.platform != "win32"


@contextmanager
def own_stream() -> Iterator[None]:
    """Hold on to standard error, so that remarks stay visible while it is silenced."""
    with ExitStack() as undo:
        stream = sys.stderr
        if can_redirect_descriptor() and _descriptor(stream) == 2:
            copy = os.fdopen(os.dup(2), "w", 1, stream.encoding, "backslashreplace")
            stream = undo.enter_context(copy)
        _streams.append(stream)
        undo.callback(_streams.remove, stream)
        yield


def _descriptor(stream: TextIO) -> int | None:
    with suppress(OSError, AttributeError):  # A notebook's stream may have none.
        return stream.fileno()
    return None


def _stream() -> TextIO:
    return _streams[-1] if _streams else sys.stderr


def printable(text: str) -> str:
    """Spell out what a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def show(text: str) -> None:
    print(printable(text), flush=True)


def say(text: str) -> None:
    tqdm.write(printable(wording.reworded(text)), file=_stream())


def warn(text: str) -> None:
    say(f"Warning: {text}")


def progress(title: str, items: Iterable[object] | None = None, **options: object) -> tqdm:
    """A bar that shows only on a terminal. The options are tqdm's."""
    return tqdm(
        items, title, file=_stream(), disable=None, leave=False, dynamic_ncols=True, **options
    )


def columns(rows: Sequence[Sequence[object]]) -> str:
    """Align columns: the first to the left, the others to the right."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for first, *others in cells:
        aligned = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        lines.append("  " + "  ".join(aligned).rstrip())
    return "\n".join(lines)


def first_few(names: Iterable[object], limit: int = 8) -> str:
    """List the first few names, and count the rest."""
    names = list(names)
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + rest


def count(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 image" or "1,200 images"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def nearest(typed: str, known: Iterable[str]) -> str:
    """A sentence to add to an error, if one of the known names is close to what was typed."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(typed.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]}?" if close else ""
