"""report.html: one file, with no script and no request to the network."""

import base64
from collections.abc import Callable
from importlib import resources

import numpy as np
from PIL import Image

from flowers.audit.duplicates import CONFLICT, IDENTICAL, NEAR, Duplicate
from flowers.data.samples import NO_LABEL
from flowers.reports import pictures, summary
from flowers.reports.dashboard import History
from flowers.runs import score_table
from flowers.runs.outcome import Outcome
from flowers.system import console
from flowers.system.storage import JsonObject
from flowers.training.tasks import Score, in_words

_PICTURES_SHOWN, _PAIRS_SHOWN, _SKIPPED_SHOWN, _CONFUSIONS_SHOWN = 18, 8, 200, 15
_CHART_WIDTH, _CHART_HEIGHT = 380, 150


def render(outcome: Outcome, metrics: JsonObject, history: History) -> str:
    import jinja2

    task, selection, pairs = outcome.data.task, outcome.data.selection, _crossing_first(outcome)

    def thumbnail(row: int) -> str:
        return _inline(pictures.thumbnail(selection.entries[row].sample), "JPEG")

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format}
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        metrics=metrics,
        task=task,
        no_label=NO_LABEL,
        in_words=lambda label: in_words(task, label, selection.classes) or NO_LABEL,
        figure_name=score_table.heading(task),
        headline=outcome.headline,
        shown=outcome.shown,
        remarks=summary.remarks(task, metrics),
        relabelling_advice=summary.relabelling_advice(metrics["audit"]),
        basis=summary.basis(metrics),
        scored={name: score_table.title(name) for name in outcome.scored},
        data=outcome.data.origin,
        selection=selection,
        thumbnail=thumbnail,
        charts=[
            _chart(
                score_table.heading(task).capitalize(),
                history,
                lambda score: score.value,
                outcome.fitted.epoch,
            ),
            _chart("Loss", history, lambda score: score.loss, outcome.fitted.epoch),
        ],
        confusion=_confusion(outcome),
        mistakes=outcome.mistakes(_PICTURES_SHOWN),
        suspects=(outcome.suspects or [])[:_PICTURES_SHOWN],
        duplicates={
            kind: [pair for pair in pairs if pair.kind == kind][:_PAIRS_SHOWN]
            for kind in (CONFLICT, NEAR, IDENTICAL)
        },
        leaked=outcome.data.duplicates.leaked,
        skipped=selection.skipped[:_SKIPPED_SHOWN],
    )
    return console.printable(page)


def _crossing_first(outcome: Outcome) -> list[Duplicate]:
    """The pairs of duplicates, beginning with those that lie in two splits."""
    splits = outcome.data.selection.splits
    return sorted(
        outcome.data.duplicates.pairs, key=lambda pair: splits[pair.row] == splits[pair.other]
    )


def _inline(image: Image.Image, kind: str) -> str:
    content = base64.b64encode(pictures.encoded(image, kind)).decode()
    return f"data:image/{kind.lower()};base64,{content}"


def _chart(
    title: str, history: History, pick: Callable[[Score], float], kept: int
) -> dict[str, object]:
    series = {
        split: np.array([pick(score) for score in scores]) for split, scores in history.items()
    }
    every = np.concatenate(list(series.values()))
    low, high = np.floor(every.min() * 10) / 10, np.ceil(every.max() * 10) / 10
    low = min(low, high - 0.1)
    epochs = len(every) // len(series)
    xs = np.linspace(0, _CHART_WIDTH, epochs)
    heights = {
        split: _CHART_HEIGHT * (high - values) / (high - low) for split, values in series.items()
    }
    return {
        "title": title,
        "width": _CHART_WIDTH,
        "height": _CHART_HEIGHT,
        "ticks": [
            (_CHART_HEIGHT * part, f"{high - (high - low) * part:.2f}") for part in (0, 0.5, 1)
        ],
        "lines": {
            split: " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
            for split, ys in heights.items()
        },
        "epochs": epochs,
        "kept": xs[kept - 1],
    }


def _confusion(outcome: Outcome) -> dict[str, object] | None:
    """A table where it fits on the page; otherwise a picture, and the commonest confusions."""
    counts = outcome.confusion
    if counts is None:
        return None
    if len(counts) <= pictures.MOST_LABELLED_CLASSES:
        return {"counts": counts.tolist(), "colours": pictures.cell_colours(counts).tolist()}
    wrong = [
        (int(counts[row, column]), row, column)
        for row, column in np.argwhere(counts)
        if row != column
    ]
    commonest = sorted(wrong, key=lambda cell: -cell[0])[:_CONFUSIONS_SHOWN]
    return {"picture": _inline(pictures.heat_map(counts), "PNG"), "commonest": commonest}
