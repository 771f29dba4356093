"""Writing a run folder. Each file appears whole, and metrics.json, the sign of success, last."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import yaml

from flowers import storage, tables
from flowers.errors import FlowersError
from flowers.results import model_file, report, run
from flowers.results.dashboard import History
from flowers.results.outcome import Outcome
from flowers.settings import Settings
from flowers.training import checkpoint

_CONFIG_HEADING = "# The settings of this flowers run.\n"
_OTHER_FILES = (run.CONFIG, run.MODEL, run.HEAD, run.LABELS, run.REPORT, run.TENSORBOARD)

Rows = Iterator[tuple[object, ...]]


def require_vacant(folder: Path) -> None:
    """Only what an interrupted run left behind may be overwritten."""
    config = folder / run.CONFIG
    is_ours = config.is_file() and config.read_bytes().startswith(_CONFIG_HEADING.encode())
    for name in (run.METRICS, *(() if is_ours else (*_OTHER_FILES, *checkpoint.FILES, *_TABLES))):
        if (folder / name).exists():
            raise FlowersError(
                f"{folder} already holds {name}, which this run would overwrite. "
                "Choose another folder, or leave hydra.run.dir out to get a new one."
            )
    folder.mkdir(parents=True, exist_ok=True)


def begin(folder: Path, settings: Settings) -> None:
    shutil.rmtree(folder / run.TENSORBOARD, ignore_errors=True)
    storage.remove_partials(folder)
    dumped = yaml.safe_dump(asdict(settings), sort_keys=False, allow_unicode=True)
    storage.write_text(folder / run.CONFIG, _CONFIG_HEADING + dumped)


def finish(folder: Path, outcome: Outcome, history: History) -> None:
    selection, head = outcome.data.selection, outcome.fitted.head
    for name, (header, rows) in _TABLES.items():
        if not (outcome.is_trial and rows is _suspects):
            tables.write(folder / name, header.split(","), rows(outcome))
    storage.write_text(folder / run.LABELS, "".join(f"{name}\n" for name in selection.classes))
    metrics = outcome.metrics
    if not outcome.is_trial:
        with storage.atomic(folder / run.HEAD) as partial:
            head.save(partial)
        with storage.atomic(folder / run.MODEL) as partial:
            backbone = outcome.fitted.backbone
            is_pretrained = backbone.identity == outcome.data.engine.backbone.identity
            model_file.save(backbone, head, partial, is_pretrained)
        metrics = {**metrics, "model_checksum": model_file.checksum(folder / run.MODEL)}
        storage.write_text(folder / run.REPORT, report.render(outcome, history))
    storage.write_text(folder / run.METRICS, json.dumps(metrics, indent=2) + "\n")


def _split(outcome: Outcome) -> Rows:
    selection = outcome.data.selection
    for entry, split in zip(selection.entries, selection.splits, strict=True):
        if split:
            yield entry.sample.name, entry.sample.label, split, entry.content_hash


def _predictions(outcome: Outcome) -> Rows:
    selection = outcome.data.selection
    for split, scored in outcome.predictions.items():
        for index in scored.rows.argsort() if split != run.CROSS_VALIDATION else ():
            sample, chances = (
                selection.entries[scored.rows[index]].sample,
                scored.probabilities[index],
            )
            predicted = selection.classes[chances.argmax()]
            yield sample.name, sample.label, split, predicted, f"{chances.max():.6f}"


def _skipped(outcome: Outcome) -> Rows:
    return ((item.sample, item.reason) for item in outcome.data.selection.skipped)


def _suspects(outcome: Outcome) -> Rows:
    selection = outcome.data.selection
    for suspect in outcome.suspects:
        sample = selection.entries[suspect.row].sample
        yield (
            sample.name,
            sample.label,
            selection.classes[suspect.suggested],
            f"{suspect.score:.4f}",
        )


def _duplicates(outcome: Outcome) -> Rows:
    selection, duplicates = outcome.data.selection, outcome.data.duplicates
    for pair in duplicates.pairs:
        one, other = (
            (selection.entries[row].sample.name, selection.splits[row])
            for row in (pair.row, pair.other)
        )
        yield *one, *other, pair.kind, "yes" if pair.row in duplicates.leaked else "no"


_TABLES = {
    run.SPLIT: ("sample,label,split,content_hash", _split),
    "predictions.csv": ("sample,label,split,predicted,confidence", _predictions),
    "skipped.csv": ("sample,reason", _skipped),
    "suspects.csv": ("sample,label,suggested,score", _suspects),
    "duplicates.csv": ("sample,split,other,other_split,kind,left_out_of_scores", _duplicates),
}
