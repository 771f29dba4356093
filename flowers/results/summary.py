"""Results in words, for the terminal and the report."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowers import console
from flowers.data.samples import TEST, TRAIN, VALIDATION
from flowers.results.run import CROSS_VALIDATION, HELD_OUT, Run
from flowers.run_files import REPORT
from flowers.training.fold_plan import FEWEST_FOR_A_HEADLINE

SCORE_HEADINGS = ("images", "accuracy", "95% interval", "balanced", "macro F1")


def describe(run: Run) -> str:
    metrics, folder = run.metrics, typed(run.folder)
    features, counts, audit = metrics["features"], metrics["counts"], metrics["audit"]
    rows: list[tuple[str, ...]] = [("", *SCORE_HEADINGS)]
    rows.append((TRAIN, f"{counts[TRAIN]:,}", *[""] * (len(SCORE_HEADINGS) - 1)))
    for name in (VALIDATION, TEST, HELD_OUT, CROSS_VALIDATION):
        if name in metrics:
            rows.append((title(name), *score_cells(metrics[name])))
    lines = [
        f"\n{len(run.classes):,} classes: {console.some(run.classes)}",
        f"Features: {features['computed']:,} computed, {features['cached']:,} from the cache\n",
        console.table(rows) + "\n",
    ]
    if name := metrics["headline"]:
        lines.append(f"Accuracy: {metrics[name]['accuracy']:.1%}, {basis(metrics)}.")
    lines += remarks(metrics)
    if counts["skipped"]:
        lines.append(
            f"Skipped: {console.count(counts['skipped'], 'image')}, listed in skipped.csv."
        )
    if audit.get("suspects"):
        lines.append(f"Labels to check: {audit['suspects']:,}, listed in suspects.csv.")
    if advice := relabelling_advice(audit):
        lines.append(advice)
    lines.append(f"Saved in {folder}. Next:")
    if (run.folder / REPORT).exists():
        lines.append(f"  open {typed(run.folder / REPORT)} in a browser")
    lines += [
        f"  {program('flowers')} predict {folder} PHOTO.jpg",
        f"  {program('tensorboard')} --logdir {typed(run.folder.parent)}",
    ]
    return "\n".join(lines)


def title(name: str) -> str:
    return name.replace("_", "-")


def score_cells(score: Mapping[str, Any]) -> tuple[str, ...]:
    low, high = score["interval"]
    return (
        f"{score['images']:,}",
        f"{score['accuracy']:.1%}",
        f"{low:.1%} to {high:.1%}",
        f"{score['balanced_accuracy']:.1%}",
        f"{score['macro_f1']:.1%}" if "macro_f1" in score else "",
    )


def basis(metrics: Mapping[str, Any]) -> str:
    """What the headline was measured on."""
    name = metrics["headline"]
    if name is None:
        return ""
    images = metrics[name]["images"]
    if name == HELD_OUT:
        return (
            f"on the data's own {images:,} validation and test images, since few are for the test"
        )
    if name != CROSS_VALIDATION:
        text = f"on {console.count(images, f'{name} image')}"
        if name in metrics.get("own_splits", ()):
            text += " of the data's own split"
        return text + ", too few to mean much" if images < FEWEST_FOR_A_HEADLINE else text
    text = f"cross-validated in {metrics[name]['folds']} folds on {images:,} images"
    held_out = TEST if metrics["counts"][TEST] else VALIDATION
    total, clean = metrics["counts"][held_out], metrics.get(held_out, {}).get("images", 0)
    if 2 * clean < total:
        return text + ", with copies kept together, since most held-out images are copies"
    if clean < FEWEST_FOR_A_HEADLINE:
        return text + ", since too few are held out for one split to mean much"
    return text


def remarks(metrics: Mapping[str, Any]) -> list[str]:
    """What a reader must know beside the headline, or why there is none."""
    name, chosen_on = metrics["headline"], metrics.get("chosen_on", ())
    if name is None:
        return [_why_no_headline(metrics)]
    found = [against_guessing(metrics[name])] if "baseline_accuracy" in metrics[name] else []
    if name in chosen_on:
        found.append("The sweep chose its winner on these images too, so this is optimistic.")
    return found


def against_guessing(score: Mapping[str, Any]) -> str:
    baseline = score["baseline_accuracy"]
    text = f"Always guessing the commonest class scores {baseline:.1%}."
    if score["accuracy"] <= baseline:
        return f"{text} The model is no better than that."
    if score["interval"][0] <= baseline:
        return f"{text} The model may be no better than that: its lead could be chance."
    return text


def relabelling_advice(audit: Mapping[str, int]) -> str:
    """Nothing, unless some suspects are held-out images."""
    if not (number := audit.get("held_out_suspects")):
        return ""
    return (
        f"Test or validation images among them: {number:,}. Relabelling those by the model's "
        "advice raises its score and doesn't make it better, so judge them by eye alone."
    )


def _why_no_headline(metrics: Mapping[str, Any]) -> str:
    if metrics["counts"][TEST] or (metrics["counts"][VALIDATION] and VALIDATION not in metrics):
        return (
            "There is no score for new images, since the held-out ones are copies of training "
            "images. Keep each photo's copies together with split.group_by, or add other photos."
        )
    if chosen_on := metrics.get("chosen_on"):
        return (
            f"There is no test score. {title(chosen_on[-1]).capitalize()} chose this model, so "
            "that score is optimistic. Keep split.test above 0 for one to quote."
        )
    return "No images were held out, so there is nothing to measure the model on."


def typed(path: Path) -> str:
    """As short as it can be, and ready to paste into a shell."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def program(name: str) -> str:
    """After `make train`, the virtual environment isn't on the PATH."""
    own = Path(sys.executable).with_name(name)
    return typed(own) if own.exists() and shutil.which(name) != str(own) else name
