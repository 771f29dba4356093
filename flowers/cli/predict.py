"""`flowers predict`: a CSV row for each image, as soon as it is known."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, TextIO

from flowers.cli import arguments
from flowers.errors import FlowersError
from flowers.settings import DataSettings
from flowers.system import console, csv_files, storage
from flowers.system.storage import user_path

if TYPE_CHECKING:
    from flowers.model.classifier import Prediction

PURPOSE = "Classify images with a run's model."


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="a file, folder, glob or source")
    parser.add_argument(
        "--top-k", type=arguments.positive_number, default=1, metavar="K", help="classes to list"
    )
    parser.add_argument("--output", metavar="FILE.csv", help="instead of standard output")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    arguments.add_device(parser)
    arguments.mention_settings(parser, "data.image_key=photo")


def run(options: Namespace) -> None:
    from flowers import api
    from flowers.data import inputs

    trained = api.load(options.run)
    top_k = min(options.top_k, len(trained.classes))
    failures = 0
    with _output(options) as file:
        samples = inputs.gather(options.inputs, _data_settings(options.settings), trained.pixels)
        predictions = trained.classifier.predict(samples, options.device)
        if not file.isatty():
            predictions = console.progress(
                "Predicting", predictions, total=len(samples), unit=" images"
            )
        _write_row(file, _header(top_k))
        for prediction in predictions:
            if prediction.error:
                failures += 1
                console.warn(f"Skipped {prediction.sample}: {prediction.error}")
            else:
                _write_row(file, _row(prediction, top_k))
        if failures == len(samples):
            raise FlowersError("None of the images could be read.")
    if failures:
        console.warn(f"{failures:,} of {len(samples):,} images couldn't be read.")


def _header(top_k: int) -> list[str]:
    header = ["sample", "predicted", "confidence"]
    for rank in range(2, top_k + 1):
        header += [f"predicted_{rank}", f"confidence_{rank}"]
    return header


def _row(prediction: "Prediction", top_k: int) -> list[str]:
    row = [prediction.sample]
    for name, probability in islice(prediction.probabilities.items(), top_k):
        row += [name, f"{probability:.6f}"]
    return row


def _write_row(file: TextIO, row: list[str]) -> None:
    if file is sys.stdout:
        row = [console.printable(cell) for cell in row]
    csv_files.write_rows(file, [row])
    file.flush()


def _data_settings(overrides: list[str]) -> DataSettings:
    if not overrides:
        return DataSettings()
    from flowers.config import composing  # Hydra would take a quarter of the time for one photo.

    return composing.data_settings(overrides).data


@contextmanager
def _output(options: Namespace) -> Iterator[TextIO]:
    if options.output is None:
        yield sys.stdout
        return
    from flowers.system import written

    path = user_path(options.output)
    written.require_no_input([path], map(user_path, options.inputs))
    own = written.Written(path.parent, path.name)
    own.require_only_own([path])
    storage.require_replaceable(path, options.force)
    with own.atomic(path) as partial, csv_files.create(partial) as file:
        yield file
