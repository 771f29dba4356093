"""Reading metrics.json, which says what a run folder holds and marks it as finished."""

import json
from pathlib import Path

from flowers.backbones.architecture import Identity, size_of
from flowers.errors import FlowersError
from flowers.model import keras_archive
from flowers.model.classifier import Classifier
from flowers.system.run_files import HEAD, METRICS, MODEL
from flowers.system.storage import JsonObject
from flowers.training.tasks import stored_task

FORMAT_VERSION = 2
"""Format 2 adds several labels, oblong inputs, and a head that knows what is familiar."""

# The names of the scores that aren't those of one split.
CROSS_VALIDATION = "cross_validation"
HELD_OUT = "held_out"
"""The score on the data's own validation and test images together."""


def read(folder: Path) -> JsonObject:
    if not (folder / METRICS).is_file():
        raise _not_a_run(folder)
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
        version = int(metrics["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise FlowersError(f"{folder / METRICS} is damaged. Copy the run folder again.") from error
    if version > FORMAT_VERSION:
        raise FlowersError(
            f"{folder} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade flowers."
        )
    return metrics


def classifier_of(folder: Path, metrics: JsonObject) -> Classifier:
    recorded = [name for name in keras_archive.CHECKSUM_NAMES if name in metrics]
    backbone = dict(metrics["backbone"])
    if isinstance(backbone["size"], list):
        backbone["size"] = size_of(backbone["size"])
    return Classifier(
        task=stored_task(metrics),
        classes=metrics["classes"],
        identity=Identity(**backbone, version=metrics.get("backbone_version", 1)),
        precision=metrics["precision"],
        model_path=folder.absolute() / MODEL,
        head_path=folder.absolute() / HEAD,
        checksums={name: metrics[name] for name in recorded},
    )


def _not_a_run(folder: Path) -> FlowersError:
    if folder.is_dir():
        searched, cause = folder, f"it has no {METRICS}"
    else:
        searched, cause = folder.parent, "there is no such folder"
    runs = sorted(path.parent for path in searched.glob(f"*/{METRICS}"))
    example = f", such as {runs[-1]}" if runs else ""
    return FlowersError(f"{folder} isn't a finished run: {cause}. Name a run's folder{example}.")
