"""The format version of converted data sets."""

from pathlib import Path

from flowers.errors import FlowersError

CURRENT = 1
FILE = ".flowers-format"
ARRAY = "format_version"


def mark(folder: Path) -> None:
    (folder / FILE).write_text(f"{CURRENT}\n")


def require_known(version: object, origin: object) -> None:
    if not str(version).strip().isdecimal() or int(str(version)) > CURRENT:
        raise FlowersError(
            f"{origin} has format {str(version).strip()}, and this release reads up to {CURRENT}. "
            "Upgrade flowers."
        )


def require_known_folder(folder: Path) -> None:
    if (folder / FILE).is_file():
        require_known((folder / FILE).read_text(errors="replace"), folder)
