"""Finding a user's files: folders, globs, and the clutter to pass over."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from flowers.errors import FlowersError
from flowers.system import run_files, storage
from flowers.system.storage import user_path

_CLUTTER = frozenset(
    ("__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini")
)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_clutter(path.name))


def walk(root: Path) -> Iterator[str]:
    """Every visible file below `root`, as a relative path with `/`, sorted.

    Links are followed, but not upwards, and no folder is entered twice from one top-level folder.
    A broken link is yielded, so that it gets reported.
    """
    real = root.resolve()
    above = {storage.identity(folder) for folder in (real, *real.parents)}

    def below(folder: str, prefix: str, seen: set[tuple[int, int]]) -> Iterator[str]:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        if _holds_run(Path(folder), {entry.name for entry in entries}, is_root=not prefix):
            if "outputs" in prefix.split("/"):
                return  # Whatever else is in there, such as a plot, is no class.
            entries = [entry for entry in entries if entry.name not in run_files.ALL]
        for entry in entries:
            if is_clutter(entry.name):
                continue
            path = Path(entry.path) if entry.is_symlink() else entry
            if path.is_dir():
                identity = storage.identity(Path(entry.path))
                if identity not in seen:
                    inner = seen if prefix else seen.copy()  # Each top-level folder has its own.
                    inner.add(identity)
                    yield from below(entry.path, f"{prefix}{entry.name}/", inner)
            elif path.is_file() or not Path(entry.path).exists():
                yield prefix + entry.name

    return below(str(root), "", above)


def _holds_run(folder: Path, names: set[str], is_root: bool) -> bool:
    """A run inside the data has a picture and arrays, which mustn't be read as data."""
    if not names >= {run_files.CONFIG, run_files.TENSORBOARD}:
        return False
    # At the top, "tensorboard" could also be a class.
    return not is_root or any((folder / run_files.TENSORBOARD).glob(run_files.EVENTS_PATTERN))


def locate(text: str) -> tuple[Path, list[str]]:
    """A folder, file or glob, as a root folder and the files in question below it."""
    path = user_path(text)
    if path.is_dir():
        return path, list(walk(path))
    if path.exists():
        return path.parent, [path.name]
    root, pattern = fixed_part(path)
    matches = sorted(glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
    names: dict[str, None] = {}
    for match in map(Path, matches):
        if not any(map(is_clutter, match.parts)):
            inside = walk(root / match) if (root / match).is_dir() else [""]
            names.update(dict.fromkeys((match / name).as_posix() for name in inside))
    if not names:
        problem = "Nothing matches" if glob.has_magic(pattern) else "There is no file or folder"
        raise FlowersError(f"{problem} {text} (working folder: {Path.cwd()}). Check the path.")
    return root, list(names)


def fixed_part(path: Path) -> tuple[Path, str]:
    """Split off the longest start that exists, so that brackets in it stay literal."""
    root = next(parent for parent in path.parents if parent.is_dir())
    return root, str(path.relative_to(root))
