"""The Python interface."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from typing import Any

from flowers.errors import FlowersError, explained_os_errors
from flowers.framework import float32_by_default, load_tensorflow
from flowers.parallel import reuse_freed_memory
from flowers.results.run import Run
from flowers.storage import user_path

PathLike = str | os.PathLike[str]


def train(
    data: PathLike | tuple[Any, Any] | Mapping[str, Any] | None = None,
    /,
    *overrides: str,
    output: PathLike | None = None,
    resume: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Train a classifier, and return its run.

    `data` is a path, an `(images, labels)` pair of arrays, or arrays by name as in an .npz.
    Settings are given as on the command line, `"train.epochs=30"`, or as keywords,
    `train={"epochs": 30}`. `output` is the run folder; by default a new one under `outputs/`.
    `resume` is the folder of an interrupted fine-tuning run.
    """
    from flowers import config, pipeline
    from flowers.data import arrays
    from flowers.overrides import (
        is_override,
        merged,
        overrides_in,
        overrides_of,
        quote_typed,
        train_command,
    )
    from flowers.training.checkpoint import Plan

    if isinstance(data, str) and is_override(data):
        overrides = (data, *overrides)
        data = None
    if isinstance(data, str | os.PathLike):
        settings["data.path"] = os.fspath(data)
    is_in_memory = data is not None and not isinstance(data, str | os.PathLike)
    with explained_os_errors(), float32_by_default(), ExitStack() as stack:
        every = [*map(quote_typed, overrides), *overrides_of(settings)]
        if resume is not None:
            if output is not None and user_path(output).resolve() != user_path(resume).resolve():
                raise FlowersError("A resumed run stays in its folder. Leave output out.")
            output = user_path(resume).absolute()
            plan = Plan.to_resume(output)
            if not is_in_memory:
                if Path(plan.working_folder).is_dir():
                    stack.enter_context(chdir(plan.working_folder))
                every = merged(overrides_in(plan.command), every)
        composed = config.compose(every)
        checked = config.settings_of(composed)
        source, command = None, train_command(every)
        if is_in_memory:
            source = arrays.from_memory(data, checked.data)
            command = f"flowers.train({', '.join(['arrays', *map(repr, every)])})"
        job = pipeline.Job(checked, user_path(output or composed.hydra.run.dir), command)
        return pipeline.train(job, partial(pipeline.prepare, source=source))


def dataset(
    path: PathLike,
    split: str | None = None,
    *,
    image_size: int | tuple[int, int] = 299,
    batch_size: int | None = 32,
    drop_remainder: bool = False,
    epochs: int | None = 1,
    shuffle: bool = False,
    seed: int = 0,
    decode: bool = True,
    settings: Mapping[str, Any] | None = None,
) -> Any:
    """Any source as a `tf.data.Dataset` of (float32 RGB 0-255, class index), with `class_names`.

    `split` is "train", "validation" or "test", as training divides them, or None for every image.
    `batch_size=None` doesn't batch, and `epochs=None` never ends. `decode=False` gives (name,
    bytes) instead. `settings` takes `data.*` and `split.*`, as in `{"split.seed": 1}`.
    """
    from flowers import config
    from flowers.data import streaming
    from flowers.data.sources import open_source

    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
    stream = streaming.Stream(
        (height, width), batch_size, drop_remainder, epochs, shuffle, seed, decode
    )
    checked = config.data_settings((), settings)
    with explained_os_errors():
        source = open_source(os.fspath(path), checked.data)
        source.announce()
        samples, classes = streaming.choose(source, split, checked.split)
    reuse_freed_memory()
    return streaming.build(load_tensorflow(), samples, classes, stream)


def load(run: PathLike) -> Run:
    """Open a run folder."""
    with explained_os_errors():
        return Run(user_path(run))
