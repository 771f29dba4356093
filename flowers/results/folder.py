"""Writing a run folder. Each file appears whole, and metrics.json, the sign of success, last."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import yaml

from flowers import storage, tables
from flowers.errors import FlowersError
from flowers.results import model_file, run
from flowers.results.outcome import Outcome
from flowers.settings import Settings

_CONFIG_HEADING = "# The settings of this flowers run.\n"
_TABLES = ("split.csv", "predictions.csv", "skipped.csv")
_OWN_FILES = (run.CONFIG, run.MODEL, run.HEAD, run.LABELS, run.TENSORBOARD, *_TABLES)


def require_vacant(folder: Path) -> None:
    """Only what an interrupted run left behind may be overwritten."""
    config = folder / run.CONFIG
    is_ours = config.is_file() and config.read_bytes().startswith(_CONFIG_HEADING.encode())
    for name in (run.METRICS, *(() if is_ours else _OWN_FILES)):
        if (folder / name).exists():
            raise FlowersError(
                f"{folder} already holds {name}, which this run would overwrite. "
                "Choose another folder, or leave hydra.run.dir out to get a new one."
            )
    folder.mkdir(parents=True, exist_ok=True)


def begin(folder: Path, settings: Settings) -> None:
    shutil.rmtree(folder / run.TENSORBOARD, ignore_errors=True)
    dumped = yaml.safe_dump(asdict(settings), sort_keys=False, allow_unicode=True)
    storage.write_text(folder / run.CONFIG, _CONFIG_HEADING + dumped)


def finish(folder: Path, outcome: Outcome) -> None:
    selection, head = outcome.selection, outcome.epoch.head
    used = [
        (entry.sample.name, entry.sample.label, split, entry.content_hash)
        for entry, split in zip(selection.entries, selection.splits, strict=True)
        if split
    ]
    tables.write(folder / "split.csv", ("sample", "label", "split", "content_hash"), used)
    header = ("sample", "label", "split", "predicted", "confidence")
    tables.write(folder / "predictions.csv", header, _predictions(outcome))
    skipped = ((item.sample, item.reason) for item in selection.skipped)
    tables.write(folder / "skipped.csv", ("sample", "reason"), skipped)
    storage.write_text(folder / run.LABELS, "".join(f"{name}\n" for name in selection.classes))
    with storage.atomic(folder / run.HEAD) as partial:
        head.save(partial)
    with storage.atomic(folder / run.MODEL) as partial:
        model_file.save(outcome.engine.backbone, head, partial)
    storage.write_text(folder / run.METRICS, json.dumps(outcome.metrics, indent=2) + "\n")


def _predictions(outcome: Outcome) -> Iterator[tuple[object, ...]]:
    selection = outcome.selection
    for split, scored in outcome.scored.items():
        for index in scored.rows.argsort():
            sample, chances = (
                selection.entries[scored.rows[index]].sample,
                scored.probabilities[index],
            )
            predicted = selection.classes[chances.argmax()]
            yield sample.name, sample.label, split, predicted, f"{chances.max():.6f}"
