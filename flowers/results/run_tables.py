"""The CSV files of a run folder."""

from collections.abc import Iterator, Sequence

from flowers.audit.suspects import Suspect
from flowers.data.selection import Selection
from flowers.results.outcome import Outcome
from flowers.results.run import CROSS_VALIDATION
from flowers.training.prepared import Prepared

Table = Iterator[Sequence[object]]
"""The header, then the rows."""


def split(selection: Selection) -> Table:
    yield "sample", "label", "split", "content_hash"
    for entry, name in zip(selection.entries, selection.splits, strict=True):
        if name:
            yield entry.sample.name, entry.sample.label, name, entry.content_hash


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
        for index in scored.rows.argsort():
            sample = selection.entries[scored.rows[index]].sample
            chances = scored.probabilities[index]
            predicted = selection.classes[chances.argmax()]
            yield sample.name, sample.label, name, predicted, f"{chances.max():.6f}"


def suspects(selection: Selection, found: list[Suspect]) -> Table:
    yield "sample", "label", "suggested", "score", "split"
    for suspect in found:
        sample, name = selection.entries[suspect.row].sample, selection.splits[suspect.row]
        suggested = selection.classes[suspect.suggested]
        yield sample.name, sample.label, suggested, f"{suspect.score:.4f}", name


def duplicates(data: Prepared) -> Table:
    yield "sample", "split", "other", "other_split", "kind", "left_out_of_scores"
    selection = data.selection
    for pair in data.duplicates.pairs:
        one, other = (
            (selection.entries[row].sample.name, selection.splits[row])
            for row in (pair.row, pair.other)
        )
        yield *one, *other, pair.kind, "yes" if pair.row in data.duplicates.leaked else "no"
