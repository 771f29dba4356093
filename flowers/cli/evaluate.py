"""`flowers evaluate`."""

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from flowers.cli import arguments
from flowers.system import console
from flowers.system.storage import JsonObject

if TYPE_CHECKING:
    from flowers.training.tasks import Task

PURPOSE = "Score a run on labelled data."


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("data", metavar="DATA", help="any source")
    parser.add_argument("--labels", metavar="FILE", help="class names, if the data has only ids")
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_device(parser)
    arguments.mention_settings(parser, "data.label_key=species")


def run(options: Namespace) -> None:
    from flowers import api
    from flowers.config import composing
    from flowers.runs.evaluation import evaluate, open_for

    trained = api.load(options.run)
    labels = {"data.labels": options.labels} if options.labels else {}
    settings = composing.data_settings(options.settings, labels).data
    source = open_for(trained, arguments.paths(options.data), settings)
    source.announce()
    found = evaluate(trained, source, options.device)
    if options.json:
        console.show(json.dumps(found, indent=2))
    else:
        _show(trained.classifier.task, found)


def _show(task: "Task", found: JsonObject) -> None:
    from flowers.reports import summary
    from flowers.runs import score_table

    scores = [
        ["", *score_table.score_headings(task)],
        ["all", *score_table.score_cells(task, found)],
    ]
    if "not_trained_on" in found:
        scores.append(["not trained on", *score_table.score_cells(task, found["not_trained_on"])])
    classes = [
        (name, score["images"], *(f"{score[key]:.1%}" for key in ("precision", "recall", "f1")))
        for name, score in found["by_class"].items()
        if score["images"]
    ]
    console.show(console.columns([("class", "images", "precision", "recall", "F1"), *classes]))
    console.show("\n" + summary.against_guessing(task, found.get("not_trained_on", found)))
    console.show("\n" + console.columns(scores))
