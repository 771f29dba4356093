"""The format version of converted data sets."""

from pathlib import Path

from flowers.errors import FlowersError

CURRENT = 2
FILE = ".flowers-format"
ARRAY = "format_version"


def needed(is_multi_label: bool) -> int:
    """Only several labels need format 2, so that the first release can still read the rest."""
    return CURRENT if is_multi_label else 1


def mark(folder: Path, is_multi_label: bool) -> None:
    (folder / FILE).write_text(f"{needed(is_multi_label)}\n")


def require_known(version: object, origin: object) -> None:
    if not str(version).strip().isdecimal() or int(str(version)) > CURRENT:
        raise FlowersError(
            f"{origin} has format {str(version).strip()}, and this release reads up to {CURRENT}. "
            "Upgrade flowers."
        )


def require_known_folder(folder: Path) -> None:
    if (folder / FILE).is_file():
        require_known((folder / FILE).read_text(errors="replace"), folder)
