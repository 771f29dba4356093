"""A run's scores as rows of text, for the terminal and for notebooks."""

from html import escape

from flowers.data.samples import TEST, VALIDATION
from flowers.runs.manifest import CROSS_VALIDATION, HELD_OUT
from flowers.system.storage import JsonObject
from flowers.training.tasks import Task


def score_rows(task: Task, metrics: JsonObject) -> list[list[str]]:
    """One for each score, beginning with its name."""
    names = (VALIDATION, TEST, HELD_OUT, CROSS_VALIDATION)
    return [[title(name), *score_cells(task, metrics[name])] for name in names if name in metrics]


def as_html(caption: str, task: Task, metrics: JsonObject) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = [
        row(["", *score_headings(task)], "th"),
        *(row(cells, "td") for cells in score_rows(task, metrics)),
    ]
    return f"<table><caption>{escape(caption)}</caption>{''.join(rows)}</table>"


def title(name: str) -> str:
    return name.replace("_", "-")


def heading(task: Task) -> str:
    """The task's main figure, in words."""
    return task.figure.replace("_", " ")


def score_headings(task: Task) -> list[str]:
    return ["images", heading(task), "95% interval", *task.side_figures.values()]


def score_cells(task: Task, score: JsonObject) -> list[str]:
    low, high = score["interval"]
    # A run from an earlier release may lack a figure.
    others = [f"{score[key]:.1%}" if key in score else "" for key in task.side_figures]
    return [
        f"{score['images']:,}",
        f"{score[task.figure]:.1%}",
        f"{low:.1%} to {high:.1%}",
        *others,
    ]
