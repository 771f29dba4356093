"""Results in words, for the terminal and the report."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowers import console
from flowers.data.samples import TEST, TRAIN, VALIDATION
from flowers.results.run import CROSS_VALIDATION, REPORT, Run
from flowers.training.experiment import FEWEST_FOR_A_HEADLINE

SCORE_HEADINGS = ("images", "accuracy", "95% interval", "balanced")


def describe(run: Run) -> str:
    metrics, folder = run.metrics, typed(run.folder)
    features, counts, audit = metrics["features"], metrics["counts"], metrics["audit"]
    rows: list[tuple[str, ...]] = [("", *SCORE_HEADINGS), (TRAIN, f"{counts[TRAIN]:,}", "", "", "")]
    for name in (VALIDATION, TEST, CROSS_VALIDATION):
        if name in metrics:
            rows.append((title(name), *score_cells(metrics[name])))
    lines = [
        f"\n{len(run.classes):,} classes: {console.some(run.classes)}",
        f"Features: {features['computed']:,} computed, {features['cached']:,} from the cache\n",
        console.table(rows) + "\n",
    ]
    if name := metrics["headline"]:
        lines.append(f"Accuracy: {metrics[name]['accuracy']:.1%}, {basis(metrics)}.")
    if counts["skipped"]:
        lines.append(
            f"Skipped: {console.count(counts['skipped'], 'image')}, listed in skipped.csv."
        )
    if audit.get("suspects"):
        lines.append(f"Labels to check: {audit['suspects']:,}, listed in suspects.csv.")
    lines += [
        f"Saved in {folder}. Next:",
        f"  open {typed(run.folder / REPORT)} in a browser",
        f"  {program('flowers')} predict {folder} PHOTO.jpg",
        f"  {program('tensorboard')} --logdir {typed(run.folder.parent)}",
    ]
    return "\n".join(lines)


def title(name: str) -> str:
    return name.replace("_", "-")


def score_cells(score: Mapping[str, Any]) -> tuple[str, ...]:
    low, high = score["interval"]
    accuracy, balanced = score["accuracy"], score["balanced_accuracy"]
    return f"{score['images']:,}", f"{accuracy:.1%}", f"{low:.1%} to {high:.1%}", f"{balanced:.1%}"


def basis(metrics: Mapping[str, Any]) -> str:
    """What the headline was measured on."""
    name = metrics["headline"]
    if name is None:
        return ""
    images = metrics[name]["images"]
    if name != CROSS_VALIDATION:
        doubt = ", too few to mean much" * (images < FEWEST_FOR_A_HEADLINE)
        return f"on {console.count(images, f'{name} image')}{doubt}"
    text = f"cross-validated in {metrics[name]['folds']} folds on {images:,} images"
    is_small = (metrics["counts"][TEST] or metrics["counts"][VALIDATION]) < FEWEST_FOR_A_HEADLINE
    return text + ", since too few are held out for one split to mean much" * is_small


def typed(path: Path) -> str:
    """As short as it can be, and ready to paste into a shell."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def program(name: str) -> str:
    """After `make train`, the virtual environment isn't on the PATH."""
    own = Path(sys.executable).with_name(name)
    return typed(own) if own.exists() and shutil.which(name) != str(own) else name
