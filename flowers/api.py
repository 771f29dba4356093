"""The Python interface."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowers.errors import explained_os_errors
from flowers.results.run import Run

PathLike = str | os.PathLike[str]


def train(
    data: PathLike | tuple[Any, Any] | Mapping[str, Any] | None = None,
    /,
    *overrides: str,
    output: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Train a classifier, and return its run.

    `data` is a path, an `(images, labels)` pair of arrays, or arrays by name as in an .npz.
    Settings are given as on the command line, `"train.epochs=30"`, or as keywords,
    `train={"epochs": 30}`. `output` is the run folder; by default a new one under `outputs/`.
    """
    from flowers import config, pipeline
    from flowers.data import arrays

    if isinstance(data, str) and config.is_override(data):
        overrides = (data, *overrides)
        data = None
    if isinstance(data, str | os.PathLike):
        settings["data.path"] = os.fspath(data)
    with explained_os_errors():
        composed = config.compose(
            [*map(config.quote_typed, overrides), *config.overrides_of(settings)]
        )
        checked = config.settings_of(composed)
        source = None
        if data is not None and not isinstance(data, str | os.PathLike):
            source = arrays.from_memory(data, checked.data)
        return pipeline.train(checked, Path(output or composed.hydra.run.dir).expanduser(), source)


def load(run: PathLike) -> Run:
    """Open a run folder."""
    with explained_os_errors():
        return Run(Path(run).expanduser())
