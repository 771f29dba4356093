"""Where Hydra looks for configs: in the shipped folder, and where its flags say."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin

from flowers.errors import FlowersError
from flowers.system.storage import user_path

_PACKAGE = Path(__file__).absolute().parents[1]
# Inside the package once installed, and beside it in a clone.
SHIPPED = (_PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent) / "conf"


_further_folders: ContextVar[tuple[Path, ...]] = ContextVar("further_folders", default=())


class _FurtherFolders(SearchPathPlugin):
    """An override of hydra.searchpath would replace the user's own, and globs wouldn't see it."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in _further_folders.get():
            search_path.append("flowers", f"file://{folder}")


@dataclass(frozen=True)
class SearchPath:
    """The values of Hydra's flags of these names. The folders are absolute."""

    config_path: str | None = None
    config_dir: str | None = None
    config_name: str | None = None

    @classmethod
    def take_from(cls, arguments: Sequence[str]) -> tuple["SearchPath", list[str]]:
        """The search path that these arguments ask for, and the other arguments."""
        if not any(text.startswith(("-cp", "-cd", "-cn", "--config-")) for text in arguments):
            return cls(), list(arguments)
        # Hydra's --cfg is declared, or -c would count as short for one of the others.
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("--config-path", "-cp")
        parser.add_argument("--config-dir", "-cd")
        parser.add_argument("--config-name", "-cn")
        parser.add_argument("--cfg", "-c")
        try:
            flags, others = parser.parse_known_args(arguments)
        except argparse.ArgumentError as error:
            raise FlowersError(f"{error}. Write it as in --config-dir my_configs.") from error
        if flags.cfg:
            others += ["--cfg", flags.cfg]
        return cls(_folder(flags.config_path), _folder(flags.config_dir), flags.config_name), others

    @property
    def name(self) -> str:
        """The name of the primary config."""
        return (self.config_name or "config").removesuffix(".yaml")

    @property
    def folders(self) -> list[Path]:
        """First the one that holds the primary config. The shipped groups are always at hand."""
        listed = [self.config_path or SHIPPED, self.config_dir or SHIPPED, SHIPPED]
        folders = list(dict.fromkeys(map(Path, listed)))
        for folder in folders:
            if (folder / f"{self.name}.yaml").is_file():
                return [folder, *(other for other in folders if other != folder)]
        raise FlowersError(
            f"There is no {self.name}.yaml in {' or '.join(map(str, folders))}. "
            "Check --config-name and --config-path."
        )

    @contextmanager
    def added_to_hydra(self) -> Iterator[None]:
        """Meanwhile, a new Hydra also searches the folders after the first."""
        further = self.folders[1:]
        if further:
            Plugins.instance().register(_FurtherFolders)
        token = _further_folders.set(tuple(further))
        try:
            yield
        finally:
            _further_folders.reset(token)

    def flags(self) -> list[str]:
        given = {name: value for name, value in asdict(self).items() if value}
        return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]


def _folder(typed: str | None) -> str | None:
    """From the working folder, or else from train.py's, which is where Hydra itself counts from."""
    if typed is None:
        return None
    for folder in (user_path(typed), SHIPPED.parent / typed):
        if folder.is_dir():
            return str(folder.absolute())
    raise FlowersError(f"There is no config folder {typed}. Check the path.")
