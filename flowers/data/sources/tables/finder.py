"""The file that a table's cell means."""

import os
import re
from functools import cached_property
from pathlib import Path

from flowers.data.images import decode
from flowers.data.samples import split_in
from flowers.data.sources import files
from flowers.errors import FlowersError
from flowers.system import console
from flowers.system.storage import user_path

_BESIDE_THE_IMAGES = re.compile(r"(?i)meta(data)?|annotations?|labels?|lists?|splits?")


class Finder:
    """Paths count from the table's folder. One that lacks its start or suffix is looked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = self._searched = folder
        images = folder.absolute().parent / "images"
        if _BESIDE_THE_IMAGES.fullmatch(folder.absolute().name) and images.is_dir():
            self._searched = images

    def find(self, name: str, split: str | None = None) -> Path:
        """Of several files that fit, the one in a folder that is named for `split`."""
        path = self._folder / (user_path(name) if name.startswith("~/") else name)
        if os.path.isfile(path):  # noqa: PTH113  Unlike Path's, it takes any text.
            return path
        matches = self._matches(name)
        if len(matches) > 1 and split:
            matches = [
                one for one in matches if split_in(str(Path(one).parent)) == split
            ] or matches
        if len(matches) > 1:
            raise FlowersError(
                f"{name} could be any of {console.first_few(matches)}. "
                "Write whole paths in the table, counting from its folder."
            )
        return self._searched / matches[0] if matches else path

    def has(self, name: str) -> bool:
        return bool(self._matches(name.replace("\\", "/")))

    def _matches(self, name: str) -> list[str]:
        folders, _, last = name.removeprefix("./").rpartition("/")
        return [
            found
            for found in self._by_name.get(last, [])
            if not folders or f"/{found.rpartition('/')[0]}".endswith(f"/{folders}")
        ]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for found in filter(decode.has_image_suffix, files.walk(self._searched)):
            name = found.rpartition("/")[2]
            for key in (name, name.rpartition(".")[0]):
                by_name.setdefault(key, []).append(found)
        return by_name
