"""`flowers predict`: a CSV row for each image, as soon as it is known."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, TextIO

from flowers.cli import arguments
from flowers.errors import FlowersError
from flowers.settings import DataSettings, require_confidence
from flowers.system import console, csv_files, storage
from flowers.system.storage import user_path

if TYPE_CHECKING:
    from flowers.model.classifier import Prediction
    from flowers.runs.run import Run

PURPOSE = "Classify images with a run's model."


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="a file, folder, glob or source")
    parser.add_argument(
        "--top-k", type=arguments.positive_number, metavar="K", help="classes to list"
    )
    parser.add_argument(
        "--min-confidence", type=float, default=0, metavar="P", help="predict nothing below it"
    )
    parser.add_argument("--output", metavar="FILE.csv", help="instead of standard output")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    arguments.add_device(parser)
    arguments.mention_settings(parser, "data.image_key=photo")


def run(options: Namespace) -> None:
    from flowers import api
    from flowers.data import inputs

    require_confidence(options.min_confidence)
    trained = api.load(options.run)
    columns = _Columns(trained, options.top_k)
    failures = 0
    with _output(options) as file:
        samples = inputs.gather(options.inputs, _data_settings(options.settings), trained.pixels)
        predictions = trained.classifier.predict(samples, options.device, options.min_confidence)
        if not file.isatty():
            predictions = console.progress(
                "Predicting", predictions, total=len(samples), unit=" images"
            )
        _write_row(file, columns.header())
        for prediction in predictions:
            if prediction.error:
                failures += 1
                console.warn(f"Skipped {prediction.sample}: {prediction.error}")
            else:
                _write_row(file, columns.row(prediction))
        if failures == len(samples):
            raise FlowersError("None of the images could be read.")
    if failures:
        console.warn(f"{failures:,} of {len(samples):,} images couldn't be read.")


class _Columns:
    """The decision, and then the likeliest classes or the probability of every label."""

    def __init__(self, trained: "Run", top_k: int | None) -> None:
        has_thresholds = trained.classifier.task.thresholds is not None
        self._every = trained.classes if has_thresholds and top_k is None else []
        first = 0 if has_thresholds else 1  # A single class is the likeliest, so it comes once.
        self._ranks = range(first, min(top_k or 0, len(trained.classes)))

    def header(self) -> list[str]:
        header = ["sample", "predicted", "confidence"]
        for rank in self._ranks:
            header += [f"predicted_{rank + 1}", f"confidence_{rank + 1}"]
        return header + [f"probability_{name}" for name in self._every]

    def row(self, prediction: "Prediction") -> list[str]:
        row = [prediction.sample, prediction.predicted or "", f"{prediction.confidence:.6f}"]
        ranked = prediction.probabilities.items()
        for name, probability in islice(ranked, self._ranks.start, self._ranks.stop):
            row += [name, f"{probability:.6f}"]
        return row + [f"{prediction.probabilities[name]:.6f}" for name in self._every]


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
