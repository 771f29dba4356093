"""`flowers evaluate`."""

import json
from argparse import Namespace

from flowers import api, config, console
from flowers.data.sources import open_source
from flowers.results import summary
from flowers.results.evaluation import evaluate


def run(options: Namespace) -> None:
    trained = api.load(options.run)
    labels = {"data.labels": options.labels} if options.labels else {}
    settings = config.data_settings(options.settings, labels).data
    source = open_source(options.data, settings, trained.pixels.value_range)
    source.announce()
    found = evaluate(trained, source, options.device)
    if options.json:
        console.show(json.dumps(found, indent=2))
        return
    scores = [("", *summary.SCORE_HEADINGS), ("all", *summary.score_cells(found))]
    if "not_trained_on" in found:
        scores.append(("not trained on", *summary.score_cells(found["not_trained_on"])))
    classes = [
        (name, score["images"], *(f"{score[key]:.1%}" for key in ("precision", "recall", "f1")))
        for name, score in found["by_class"].items()
        if score["images"]
    ]
    console.show(console.table([("class", "images", "precision", "recall", "F1"), *classes]))
    console.show("\n" + summary.against_guessing(found.get("not_trained_on", found)))
    console.show("\n" + console.table(scores))
