"""`flowers predict`: a CSV row for each image, as soon as it is known."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TextIO

from flowers import api, console, storage, tables, written
from flowers.data import inputs
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.storage import user_path


def run(options: Namespace) -> None:
    trained = api.load(options.run)
    top_k = min(options.top_k, len(trained.classes))
    ranks = ["", *(f"_{rank}" for rank in range(2, top_k + 1))]
    header = [
        "sample",
        *(f"{name}{rank}" for rank in ranks for name in ("predicted", "confidence")),
    ]
    failures = 0
    with _output(options) as file:
        samples = inputs.gather(options.inputs, _data_settings(options.settings), trained.pixels)
        predictions = trained.stream(samples, options.device)
        if not file.isatty():
            predictions = console.progress(
                "Predicting", predictions, total=len(samples), unit=" images"
            )
        tables.write_rows(file, [header])
        for prediction in predictions:
            if prediction.error:
                failures += 1
                console.warn(f"Skipped {prediction.sample}: {prediction.error}")
                continue
            likeliest = islice(prediction.probabilities.items(), top_k)
            row = [
                prediction.sample,
                *chain(*((name, f"{chance:.6f}") for name, chance in likeliest)),
            ]
            tables.write_rows(
                file, [list(map(console.printable, row)) if file is sys.stdout else row]
            )
            file.flush()
        if failures == len(samples):
            raise FlowersError("None of the images could be read.")
    if failures:
        console.warn(f"{failures:,} of {len(samples):,} images couldn't be read.")


def _data_settings(overrides: list[str]) -> DataSettings:
    if not overrides:
        return DataSettings()
    from flowers import config  # Hydra would take a quarter of the time for one photo.

    return config.data_settings(overrides).data


@contextmanager
def _output(options: Namespace) -> Iterator[TextIO]:
    if options.output is None:
        yield sys.stdout
        return
    path = user_path(options.output)
    written.require_no_input([path], map(user_path, options.inputs))
    own = written.Written(path.parent, path.name)
    own.require_only_own([path])
    storage.require_replaceable(path, options.force)
    with own.atomic(path) as partial, tables.create(partial) as file:
        yield file
