"""The CSV files of a run folder."""

from collections.abc import Iterator, Sequence

from flowers.audit.suspects import Suspect
from flowers.data.selection import Selection
from flowers.runs.manifest import CROSS_VALIDATION
from flowers.runs.outcome import Outcome
from flowers.training.prepared import Prepared
from flowers.training.tasks import in_words

Table = Iterator[Sequence[object]]
"""The header, then the rows."""


def split(selection: Selection) -> Table:
    yield "sample", "label", "split", "content_hash"
    for entry, name in zip(selection.entries, selection.splits, strict=True):
        if name:
            yield entry.sample.name, entry.sample.label_text, name, entry.content_hash


def skipped(selection: Selection) -> Table:
    yield "sample", "reason"
    for item in selection.skipped:
        yield item.sample, item.reason


def predictions(outcome: Outcome) -> Table:
    yield "sample", "label", "split", "predicted", "confidence"
    selection = outcome.data.selection
    for name, scored in outcome.predictions.items():
        if name == CROSS_VALIDATION:
            continue
        scored = scored.subset(scored.rows.argsort())
        for row, label, confidence in zip(
            scored.rows, scored.predicted, scored.confidence, strict=True
        ):
            sample = selection.entries[row].sample
            predicted = in_words(scored.task, label, selection.classes)
            yield sample.name, sample.label_text, name, predicted, f"{confidence:.6f}"


def suspects(selection: Selection, found: list[Suspect]) -> Table:
    yield "sample", "label", "suggested", "score", "split"
    for suspect in found:
        sample, name = selection.entries[suspect.row].sample, selection.splits[suspect.row]
        yield sample.name, sample.label_text, suspect.suggested, f"{suspect.score:.4f}", name


def duplicates(data: Prepared) -> Table:
    yield "sample", "split", "other", "other_split", "kind", "left_out_of_scores"
    selection = data.selection
    for pair in data.duplicates.pairs:
        yield (
            selection.entries[pair.row].sample.name,
            selection.splits[pair.row],
            selection.entries[pair.other].sample.name,
            selection.splits[pair.other],
            pair.kind,
            "yes" if pair.row in data.duplicates.leaked else "no",
        )
