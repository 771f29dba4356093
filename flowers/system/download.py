"""Downloads of pinned files, which go on from where they were after a passing failure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from time import sleep
from typing import IO

from tqdm import tqdm

from flowers.errors import FlowersError
from flowers.system import console, storage

_TIMEOUT_SECONDS = 60
_WAITS_IN_SECONDS = (1, 2, 5, 10, 20)
"""Before each further try, for as long as nothing new arrives."""
_LONGEST_WAIT_SECONDS = 300
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PARTIAL_CONTENT, _UNAUTHORISED = 206, 401


class _PassingFailure(Exception):
    def __init__(self, cause: str, asked_wait: int = 0, is_unreachable: bool = False) -> None:
        super().__init__(cause)
        self.asked_wait, self.is_unreachable = asked_wait, is_unreachable


@dataclass(frozen=True)
class Download:
    title: str
    url: str
    sha256: str
    size: int
    remedy: str
    """What to do on a machine that can't fetch it."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    def save(self, path: Path) -> None:
        """Proxies are those of the environment, such as HTTPS_PROXY."""
        console.say(f"Downloading {self.title} ({self.size / 1e6:.0f} MB), once.")
        bar = console.progress("Downloading", total=self.size, unit="B", unit_scale=True)
        with path.open("wb") as file, bar:
            furthest, failures = 0, 0
            while file.tell() < self.size:
                try:
                    self._fetch_the_rest(file, bar)
                except _PassingFailure as failure:
                    if file.tell() > furthest:
                        furthest, failures = file.tell(), 0
                    self._wait(failure, failures, has_begun=furthest > 0)
                    failures += 1
        if storage.file_sha256(path) != self.sha256:
            raise self.failure("what arrived doesn't match its checksum")

    def failure(self, cause: object) -> FlowersError:
        return FlowersError(
            f"Can't download {self.title} from {self.url}: {cause}. "
            f"Check the connection and try again, or {self.remedy}."
        )

    def _wait(self, failure: _PassingFailure, earlier_failures: int, has_begun: bool) -> None:
        # A machine that is offline shouldn't wait long to be told.
        waits = (
            _WAITS_IN_SECONDS[:1] if failure.is_unreachable and not has_begun else _WAITS_IN_SECONDS
        )
        if earlier_failures >= len(waits) or failure.asked_wait > _LONGEST_WAIT_SECONDS:
            raise self.failure(failure) from failure
        seconds = max(waits[earlier_failures], failure.asked_wait)
        console.say(f"Trying again in {seconds} s, since {failure}.")
        sleep(seconds)

    def _fetch_the_rest(self, file: IO[bytes], bar: tqdm) -> None:
        import requests  # Slow to import, and needed once.

        headers = {**self.headers, "Accept-Encoding": "identity"}
        if file.tell():
            headers["Range"] = f"bytes={file.tell()}-"
        try:
            response = requests.get(
                self.url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
            )
        except requests.RequestException as error:
            cause = f"the connection failed ({type(error).__name__})"
            raise _PassingFailure(cause, is_unreachable=True) from error
        with response:
            self._require_success(response.status_code, response.headers.get("Retry-After", ""))
            if response.status_code != _PARTIAL_CONTENT:  # The server starts again.
                file.seek(0)
                file.truncate()
            try:
                for block in response.iter_content(1 << 16):
                    file.write(block)
                    bar.update(file.tell() - bar.n)
                    if file.tell() > self.size:
                        return
            except requests.RequestException as error:
                raise _PassingFailure("the connection was cut") from error
        if file.tell() < self.size:
            if "Content-Length" in response.headers:  # All that the server has did arrive.
                raise self.failure("what arrived doesn't match its checksum")
            raise _PassingFailure("the connection was cut")

    def _require_success(self, status: int, retry_after: str) -> None:
        cause = f"the server answered {status}"
        if status in _PASSING_STATUSES:
            raise _PassingFailure(cause, int(retry_after) if retry_after.isdecimal() else 0)
        if status == _UNAUTHORISED and "Authorization" in self.headers:
            cause += ", so your token for it may have expired"
        if status >= 400:
            raise self.failure(cause)
