"""Libraries that only some users need, and that come with one of the package's extras."""

import importlib
from types import ModuleType

from flowers.errors import FlowersError


def load(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise FlowersError(
            f'{purpose} needs the {extra} extra. In the clone, run: pip install ".[{extra}]"'
        ) from error
