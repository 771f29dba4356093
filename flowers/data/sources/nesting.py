"""Folders that unpacking a download adds: one that wraps it, or a whole second copy inside it."""

import filecmp
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from flowers.data import spellings
from flowers.data.samples import split_in

_FILES_COMPARED = 20


def inner_paths(
    root: Path, images: list[str], known_classes: Collection[str] = ()
) -> tuple[dict[str, str], list[str]]:
    """By name, each image's path without such folders; and notes. Second copies are left out.

    A folder that is named as one of `known_classes` is a class, whatever it holds.
    """
    paths, notes = {name: name for name in images}, []
    known = set(map(spellings.key_of, known_classes))
    while True:
        if folder := _copy_of_the_rest(root, paths):
            notes.append(f"Passed over {folder}, which holds a second copy of the other images.")
            outer = set(paths.values())
            paths = {
                name: inner
                for name, path in paths.items()
                if (inner := path.removeprefix(f"{folder}/")) == path or inner not in outer
            }
        elif (folder := _wrapper(paths.values())) and spellings.key_of(folder) not in known:
            paths = {name: path.removeprefix(f"{folder}/") for name, path in paths.items()}
        else:
            return paths, notes


def _wrapper(paths: Collection[str]) -> str | None:
    """The only folder, if it has folders inside and few images of its own."""
    tops = {path.partition("/")[0] for path in paths if "/" in path}
    depths = Counter(min(path.count("/"), 2) for path in paths)
    if len(tops) != 1 or depths[2] <= depths[1] + depths[0]:
        return None
    (top,) = tops
    is_one_word = top.isalpha()
    return None if is_one_word and split_in(top) else top


def _copy_of_the_rest(root: Path, paths: dict[str, str]) -> str | None:
    names = {path: name for name, path in paths.items()}
    nested = [path.split("/", 1) for path in names if path.count("/") > 1]
    sizes = Counter(top for top, _ in nested)
    for top, number in Counter(top for top, rest in nested if rest in names).items():
        if number > sizes[top] / 2:
            shared = [rest for folder, rest in nested if folder == top and rest in names]
            compared = shared[:: len(shared) // _FILES_COMPARED + 1]
            if all(
                _are_same(root / names[rest], root / names[f"{top}/{rest}"]) for rest in compared
            ):
                return top
    return None


def _are_same(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)
