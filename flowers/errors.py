"""Errors that a user can fix. The command line shows them without a traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

_ELSEWHERE = "FLOWERS_CACHE moves the cache, and hydra.run.dir the run folder."
_REMEDIES = {
    errno.ENOSPC: f"Free some space. {_ELSEWHERE}",
    errno.EDQUOT: f"Free some space. {_ELSEWHERE}",
    errno.EFBIG: f"Raise the limit on file size. {_ELSEWHERE}",
    errno.EROFS: f"Use a folder that you can write to. {_ELSEWHERE}",
    errno.EACCES: f"Check its permissions. {_ELSEWHERE}",
    errno.EPERM: f"Check its permissions. {_ELSEWHERE}",
}


class FlowersError(Exception):
    """Something is wrong with the input or the machine. The message names cause and remedy."""


class UnreadableImage(FlowersError):
    """One image can't be used. A run skips it and lists it."""


class CantContinue(FlowersError):
    """An interrupted run was asked to go on differently. It is left as it was."""


class Diverged(FlowersError):
    """Training gave numbers that aren't finite."""


class CantConvert(Exception):
    """One way of running a model doesn't suit it. The next way is tried."""


def changed_in_mid_run(sample: str, reason: object) -> FlowersError:
    return FlowersError(
        f"{sample} could be read when the run began, and now can't ({reason}). "
        "Leave the data as it is during a run."
    )


@contextmanager
def explained_os_errors() -> Iterator[None]:
    """Turn a full disk, a missing permission and the like into a `FlowersError`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        remedy = _REMEDIES.get(error.errno or 0, "Check the path and the disk.")
        raise FlowersError(f"{error.strerror or error}{place}. {remedy}") from error
