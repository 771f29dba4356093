"""Class names for sources that store ids."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import product
from pathlib import Path

from flowers.data import label_maps
from flowers.data.samples import Source
from flowers.errors import FlowersError
from flowers.system import console, csv_files, remote, urls
from flowers.system.storage import user_path

UNLABELLED = -1
_FILE_NAMES = ("labels.txt", "label.labels.txt", "classes.txt", "class_names.txt")
_ID = r'"?(?P<id>\d+)(?:\.0+)?"?'
_ID_AND_SPACE = re.compile(rf"{_ID} +(?P<name>.+)")
_NAME_AND_SPACE = re.compile(rf"(?P<name>.+?) +{_ID}")
_NUMBERED_LINES = (
    re.compile(rf"{_ID}\s*[:,;\t]\s*(?P<name>.+?)[,;\t]*"),
    re.compile(rf"(?P<name>.+?)\s*[,;\t]\s*{_ID}[,;\t]*"),
    _ID_AND_SPACE,
    _NAME_AND_SPACE,
)
_ID_HEADING = re.compile(r"(?i)(class|label|category)?[ _]?(id|index)")
_HEADING = re.compile(r"(?i)(class|label|category)[ _]?(names?)?|labels|classes|names?|species")
_PLACEHOLDERS = ("background", "__background__", "_background_", "unused")


def find_file(explicit: str | None, folder: Path, stem: str = "") -> Path | None:
    """The labels file that the user named, or else one that lies with the data."""
    if explicit is not None:
        path = remote.local_file(explicit) if urls.is_url(explicit) else user_path(explicit)
        if not path.is_file():
            raise FlowersError(f"There is no labels file {explicit}. Check the path.")
        return path
    return next(filter(Path.is_file, (folder / name for name in file_names(stem))), None)


def file_names(stem: str) -> list[str]:
    """What a labels file may be called, beside a data file with this stem or beside any."""
    own = [f"{stem}.labels.txt", f"{stem}_labels.txt"] if stem else []
    return [*own, *_FILE_NAMES]


def name_ids(ids: Collection[int], file: Path | None) -> dict[int, str]:
    """A name for each id, in the order of the ids. Without a file, an id is its own name."""
    used = sorted(set(ids) - {UNLABELLED})
    if file is None or not used:
        return {number: str(number) for number in used}
    text = csv_files.read_text(file)
    found = label_maps.parse(text, file)
    if found is None:
        lines = [line for line in map(str.strip, text.split("\n")) if line.strip(",;")]
        found = _numbered(lines, file) or _plain(lines, used, file)
    names = number_names(found, used, str(file)) if isinstance(found, list) else found
    return names_in_use(names, used, str(file))


def names_or_ids(
    source: Source, ids: Collection[int], find_names: Callable[[], dict[int, str]]
) -> dict[int, str]:
    """What `find_names` gives. If it fails, the source keeps its error, and the ids stand."""
    try:
        return find_names()
    except FlowersError as error:
        source.label_error = error
        return name_ids(ids, None)


def number_names(names: list[str], used: list[int], origin: str) -> dict[int, str]:
    """Match a plain list of names to ids, which count from 0 or from 1."""
    if used[0] <= 0 or (names and names[0].lower() in _PLACEHOLDERS):
        return dict(enumerate(names))
    if used[-1] >= len(names):
        return dict(enumerate(names, start=1))
    raise FlowersError(
        f"{origin} lists {len(names)} names and the data has ids from {used[0]} to {used[-1]}, "
        "so they could count from 0 or from 1. Give data.labels a file with lines such as 1:daisy."
    )


def names_in_use(names: Mapping[int, str], used: list[int], origin: str) -> dict[int, str]:
    """The names of the ids in use, each of which must have its own."""
    if unnamed := [number for number in used if number not in names]:
        raise FlowersError(
            f"{origin} has no name for the ids {console.first_few(unnamed)}. "
            "Give data.labels a file with a line such as 0:daisy for every id."
        )
    names = {number: names[number] for number in used}
    first_ids: dict[str, int] = {}
    for number, name in names.items():
        if first_ids.setdefault(name, number) != number:
            raise FlowersError(
                f"{origin} calls both id {first_ids[name]} and id {number} {name!r}. "
                "Give data.labels a file with a different name for each id."
            )
    return dict(names)


def write(path: Path, names: Iterable[str]) -> None:
    """Write a labels file. It has ids, so that no name can be taken for one."""
    lines = (f"{number}:{_quoted(name)}\n" for number, name in enumerate(names))
    path.write_text("".join(lines), encoding="utf-8")


def _numbered(lines: list[str], file: Path) -> dict[int, str]:
    """Lines such as `0:daisy`, `0,daisy`, `daisy,0`, `0 daisy` or `daisy 0`, below any header."""
    lines = _id_and_name_columns(lines)
    for pattern in _NUMBERED_LINES:
        matches = list(map(pattern.fullmatch, lines))
        pairs = [(int(match["id"]), _unquoted(match["name"])) for match in matches if match]
        ids = [number for number, _ in pairs]
        if not pairs or len(pairs) < min(len(lines), 2):
            continue
        # `10 cents` is a name. Numbers beside a space are ids only where they count the lines.
        counts_the_lines = sorted(ids) == list(range(min(ids), min(ids) + len(lines)))
        if pattern in (_ID_AND_SPACE, _NAME_AND_SPACE) and not counts_the_lines:
            continue
        if pattern is _NAME_AND_SPACE and len({name for _, name in pairs}) < len(pairs):
            continue  # So are `grade 1` and `grade 2`.
        start = next(index for index, match in enumerate(matches) if match)
        if None in matches[start:]:
            stray = lines[matches.index(None, start)]
            raise FlowersError(f"{file} gives ids, but not for {stray!r}. Write it like 0:daisy.")
        if len(set(ids)) < len(ids):
            raise FlowersError(f"{file} gives an id twice. Keep one line for each id.")
        return dict(pairs)
    return {}


def _id_and_name_columns(lines: list[str]) -> list[str]:
    """A table whose header shows which columns those are, as `0:daisy` lines."""
    for start, delimiter in product(range(min(len(lines), 4)), ",;\t"):
        header, *rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        ids = [index for index, cell in enumerate(header) if _ID_HEADING.fullmatch(cell.strip())]
        names = [index for index, cell in enumerate(header) if _HEADING.fullmatch(cell.strip())]
        if ids and names:
            padded = (row + [""] * len(header) for row in rows)
            return [f"{row[ids[0]].strip()}:{_quoted(row[names[-1]].strip())}" for row in padded]
    return lines


def _plain(lines: list[str], used: list[int], file: Path) -> list[str]:
    names = [_unquoted(line.rstrip(",;\t")) for line in lines]
    headings = [index for index, name in enumerate(names[:3]) if _HEADING.fullmatch(name)]
    if headings and len(names) - headings[-1] - 1 >= len(used):
        return names[headings[-1] + 1 :]
    if used[0] == 0 and len(names) == used[-1] + 2 and names[0].lower() not in _PLACEHOLDERS:
        raise FlowersError(
            f"{file} has {len(names)} lines for the ids 0 to {used[-1]}, so {names[0]!r} could be "
            f"a title or id 0. Remove a title, or give every line its id, as in 0:{names[0]}."
        )
    if used[0] == 0 and len(names) > used[-1] + 1:
        console.warn(
            f"The labels file has {len(names)} lines for ids 0 to {used[-1]}, so id 0 is "
            f"{names[0]!r}. If that is a title, remove it."
        )
    return names


def _quoted(name: str) -> str:
    is_plain = name == name.strip(' ,;\t"')
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def _unquoted(name: str) -> str:
    is_quoted = len(name) > 1 and name.startswith('"') and name.endswith('"')
    return name[1:-1].replace('""', '"') if is_quoted else name
