"""The list of the files that flowers wrote in a folder. Nothing else is replaced or removed.

The list is a hidden file with a line of JSON for each file: the output that it is part of, its
path and its checksum. Lines are only ever appended, so several programs can share a folder.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import google_crc32c

from flowers.errors import FlowersError
from flowers.system import storage

LIST = ".flowers-files"
_FORMAT_VERSION = 1
_ANY_CONTENT = -1


class Written:
    """The files of one output, such as an export or a conversion, in `folder` or below it."""

    def __init__(self, folder: Path, output: str) -> None:
        self.folder, self._output = folder, output

    def files(self) -> list[Path]:
        """Those that are still as flowers wrote them."""
        real_folder, unchanged = self.folder.resolve(), []
        for name, checksums in self._listed().items():
            path = self.folder / name
            is_inside = path.resolve() == real_folder / name  # No link or ".." may lead elsewhere.
            if not (is_inside and path.is_file()):
                continue
            if _ANY_CONTENT in checksums or _checksum(path) in checksums:
                unchanged.append(path)
        return unchanged

    def claim(self, *paths: Path) -> None:
        """List files whatever they come to hold, such as a log that grows."""
        self._append({self._name(path): _ANY_CONTENT for path in paths})

    @contextmanager
    def atomic(self, path: Path) -> Iterator[Path]:
        """`storage.atomic` for one file, which is listed before it appears."""
        with storage.atomic(path) as partial:
            yield partial
            self.require_only_own([path])
            self._append({self._name(path): _checksum(partial)})

    def publish(self, staged: Path) -> None:
        """Move all that `staged` holds into the folder, in place of the output's earlier files."""
        checksums = {
            path.relative_to(staged).as_posix(): _checksum(path)
            for path in storage.files_below(staged)
        }
        if not self.folder.exists():
            Written(staged, self._output)._append(checksums)
            staged.rename(self.folder)
            return
        earlier = set(self.files())
        for name in checksums:
            self._require_room(Path(name), earlier)
        self._append(checksums)
        storage.remove_files(earlier, within=self.folder)
        storage.move_into(staged, self.folder)

    def require_only_own(self, paths: Iterable[Path]) -> None:
        """Refuse, before any work, to replace these files unless they are the output's."""
        existing = list(filter(os.path.lexists, paths))
        own = set(self.files()) if existing else set()
        for path in existing:
            if path not in own and not storage.is_empty_file(path):
                raise _not_ours(path)

    def _require_room(self, name: Path, earlier: set[Path]) -> None:
        path = self.folder / name
        if os.path.lexists(path) and path not in earlier and not storage.is_empty_file(path):
            raise _not_ours(path)
        for parent in name.parents[:-1]:
            if (self.folder / parent).is_symlink() or (self.folder / parent).is_file():
                raise _not_ours(self.folder / parent)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _listed(self) -> dict[str, set[int]]:
        """By name, each checksum that a file of this output has had."""
        listed: dict[str, set[int]] = defaultdict(set)
        path = self.folder / LIST
        if not (path.is_file() and os.access(path, os.R_OK)):
            return listed
        for line in path.read_bytes().splitlines():
            # A line that can't be read proves nothing, so its file counts as someone else's.
            with suppress(ValueError, KeyError, TypeError):
                entry = json.loads(line)
                if (entry["format_version"], entry["output"]) == (_FORMAT_VERSION, self._output):
                    listed[entry["file"]].add(entry["crc32c"])
        return listed

    def _append(self, checksums: dict[str, int]) -> None:
        listed, common = self._listed(), {"format_version": _FORMAT_VERSION, "output": self._output}
        lines = (
            json.dumps({**common, "file": name, "crc32c": checksum}) + "\n"
            for name, checksum in checksums.items()
            if checksum not in listed[name]
        )
        # In a shared folder, the list may be another user's. These files then stay unlisted.
        with suppress(PermissionError), (self.folder / LIST).open("ab") as file:
            file.write("".join(lines).encode())


def _not_ours(path: Path) -> FlowersError:
    return FlowersError(
        f"flowers has no record of writing {path} as it is now, so it won't replace it, even with "
        "--force. Choose another name, or remove it yourself."
    )


def require_no_input(replaced: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Compares the files themselves, so that a link or another spelling of a path is caught."""
    by_identity = {storage.identity(path): path for path in replaced if path.exists()}
    if not by_identity:
        return
    for path in inputs:
        if path.exists() and storage.identity(path) in by_identity:
            raise FlowersError(
                f"{by_identity[storage.identity(path)]} is an input of this command, and would be "
                "replaced. Choose another name for the output."
            )


def _checksum(path: Path) -> int:
    return storage.checksum(path, lambda block, crc: google_crc32c.extend(crc, block))
