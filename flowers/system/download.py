"""Downloads of pinned files. This is the only code that opens a network connection."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from flowers.errors import FlowersError
from flowers.system import console

_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Download:
    title: str
    url: str
    sha256: str
    size: int
    remedy: str
    """What to do on a machine that can't fetch it."""

    def save(self, path: Path) -> None:
        console.say(f"Downloading {self.title} ({self.size / 1e6:.0f} MB), once.")
        digest = hashlib.sha256()
        bar = console.progress("Downloading", total=self.size, unit="B", unit_scale=True)
        with path.open("wb") as file, bar:
            for block in self._blocks():
                file.write(block)
                digest.update(block)
                bar.update(len(block))
                if file.tell() > self.size:
                    break
        if digest.hexdigest() != self.sha256:
            raise self.failure("what arrived doesn't match its checksum")

    def failure(self, cause: object) -> FlowersError:
        return FlowersError(
            f"Can't download {self.title} from {self.url}: {cause}. "
            f"Check the connection and try again, or {self.remedy}."
        )

    def _blocks(self) -> Iterator[bytes]:
        import requests  # Slow to import, and needed once.

        try:
            with requests.get(self.url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                yield from response.iter_content(1 << 20)
        except requests.HTTPError as error:
            raise self.failure(f"the server answered {response.status_code}") from error
        except requests.RequestException as error:
            raise self.failure(f"the connection failed ({type(error).__name__})") from error
