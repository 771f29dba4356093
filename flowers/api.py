"""The Python interface."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Union

from numpy.typing import ArrayLike

from flowers.errors import FlowersError, explained_os_errors
from flowers.runs.run import Run
from flowers.system import wording
from flowers.system.framework import float32_by_default
from flowers.system.keras_types import Dataset
from flowers.system.storage import user_path

if TYPE_CHECKING:
    from pandas import DataFrame

PathLike = str | os.PathLike[str]
Data = Union[
    PathLike, Sequence[PathLike], tuple[ArrayLike, ArrayLike], Mapping[str, ArrayLike], "DataFrame"
]


def train(
    data: Data | None = None,
    /,
    *overrides: str,
    output: PathLike | None = None,
    resume: PathLike | None = None,
    **settings: object,
) -> Run:
    """Train a classifier, and return its run.

    `data` is a path or a list of them, a DataFrame, an `(images, labels)` or `(paths, labels)`
    pair, or arrays by name as in an .npz.
    Settings are given as on the command line, `"train.epochs=30"`, or as keywords,
    `train={"epochs": 30}`. `output` is the run folder; by default a new one under `outputs/`.
    `resume` is the folder of an interrupted fine-tuning run.
    """
    from flowers import pipeline
    from flowers.config import composing
    from flowers.config.command import Command
    from flowers.config.overrides import is_override, merged, overrides_of, quote_typed
    from flowers.config.search_path import SearchPath
    from flowers.data.sources.opening import as_paths, open_source
    from flowers.training.finetune.plan import CheckpointPlan
    from flowers.training.job import Job

    arrays = None
    if isinstance(data, str) and is_override(data):
        overrides = (data, *overrides)
    elif paths := as_paths(data):
        settings["data.path"] = paths if len(paths) > 1 else paths[0]
    else:
        arrays = data
    in_python = {"hydra.run.dir": "output", "data.path": "data"}
    with wording.naming(in_python), explained_os_errors(), float32_by_default():
        search_path, typed = SearchPath.take_from(overrides)
        every = [*map(quote_typed, typed), *overrides_of(settings)]
        working_folder = Path.cwd()
        if resume is not None:
            output = _folder_to_resume(resume, output)
            plan = CheckpointPlan.to_resume(output)
            if arrays is None:
                arguments = merged(plan.arguments_to_repeat(), [*search_path.flags(), *every])
                search_path, every = SearchPath.take_from(arguments)
                working_folder = Path(plan.working_folder)
        composed = composing.compose(every, search_path)
        job = Job(
            composing.settings_of(composed),
            user_path(output or composed.hydra.run.dir),
            Command.repeating(every, search_path, has_arrays=arrays is not None),
            working_folder=working_folder,
        )
        source = None if arrays is None else open_source(arrays, job.settings.data)
        return pipeline.train(job, partial(pipeline.prepare, source=source))


def _folder_to_resume(resume: PathLike, output: PathLike | None) -> Path:
    folder = user_path(resume).absolute()
    if output is not None and user_path(output).resolve() != folder.resolve():
        raise FlowersError("A resumed run stays in its folder. Leave output out.")
    return folder


def dataset(
    path: Data,
    split: str | None = None,
    *,
    image_size: int | tuple[int, int] = 299,
    batch_size: int | None = 32,
    drop_remainder: bool = False,
    epochs: int | None = 1,
    shuffle: bool = False,
    seed: int = 0,
    decode: bool = True,
    settings: Mapping[str, object] | None = None,
) -> Dataset:
    """Any source as a `tf.data.Dataset` of (float32 RGB 0-255, class index), with `class_names`.

    Multi-label data has a float32 row of 0 and 1 in place of the index.

    `split` is "train", "validation" or "test", as training divides them, or None for every image.
    `batch_size=None` doesn't batch, and `epochs=None` never ends. `decode=False` gives (name,
    bytes) instead. `settings` takes `data.*` and `split.*`, as in `{"split.seed": 1}`.
    """
    from flowers.config import composing
    from flowers.data import streaming
    from flowers.data.sources.opening import open_source

    height, width = (image_size, image_size) if isinstance(image_size, int) else image_size
    stream = streaming.Stream(
        (height, width), batch_size, drop_remainder, epochs, shuffle, seed, decode
    )
    checked = composing.data_settings((), settings)
    with explained_os_errors():
        source = open_source(path, checked.data)
        source.announce()
        samples, classes = streaming.choose(source, split, checked.split)
    return streaming.build(samples, classes, stream)


def load(run: PathLike) -> Run:
    """Open a run folder."""
    with explained_os_errors():
        return Run(user_path(run))
