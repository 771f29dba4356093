"""Results in words, for the terminal and the report."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from flowers.data.samples import TEST, TRAIN, VALIDATION
from flowers.runs.manifest import CROSS_VALIDATION, HELD_OUT
from flowers.runs.run import Run
from flowers.runs.score_table import heading, score_headings, score_rows, title
from flowers.system import console
from flowers.system.run_files import REPORT
from flowers.system.storage import JsonObject
from flowers.training.fold_plan import FEWEST_FOR_A_HEADLINE
from flowers.training.tasks import Task


def describe(run: Run) -> str:
    """What a run prints at its end."""
    task, metrics, folder = run.classifier.task, run.metrics, shell_path(run.folder)
    features, counts, audit = metrics["features"], metrics["counts"], metrics["audit"]
    headings = score_headings(task)
    blank_cells = [""] * (len(headings) - 1)
    rows = [["", *headings], [TRAIN, f"{counts[TRAIN]:,}", *blank_cells]]
    rows += score_rows(task, metrics)
    lines = [
        f"\n{len(run.classes):,} classes: {console.first_few(run.classes)}",
        f"Features: {features['computed']:,} computed, {features['cached']:,} from the cache\n",
        console.columns(rows) + "\n",
    ]
    if name := metrics["headline"]:
        figure = metrics[name][task.figure]
        lines.append(f"{heading(task).capitalize()}: {figure:.1%}, {basis(metrics)}.")
    lines += remarks(task, metrics)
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
        lines.append(f"  open {shell_path(run.folder / REPORT)} in a browser")
    lines += [
        f"  {program('flowers')} predict {folder} PHOTO.jpg",
        f"  {program('tensorboard')} --logdir {shell_path(run.folder.parent)}",
    ]
    return "\n".join(lines)


def basis(metrics: JsonObject) -> str:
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


def remarks(task: Task, metrics: JsonObject) -> list[str]:
    """What a reader must know beside the headline, or why there is none."""
    name, chosen_on = metrics["headline"], metrics.get("chosen_on", ())
    found = [_on_fine_tuning(task, metrics)] if "finetune" in metrics else []
    if name is None:
        return [_why_no_headline(metrics), *found]
    if f"baseline_{task.figure}" in metrics[name]:
        found.append(against_guessing(task, metrics[name]))
    if name in chosen_on:
        found.append("The sweep chose its winner on these images too, so this is optimistic.")
    return found


def _on_fine_tuning(task: Task, metrics: JsonObject) -> str:
    if not metrics["finetune"]["kept_epoch"]:
        return "Fine-tuning didn't help on validation, so the model from before it was kept."
    before = metrics["finetune"].get(f"test_{task.figure}_before")
    if before is None:
        return "The fine-tuned model was kept."
    after, (low, high) = metrics[TEST][task.figure], metrics[TEST]["interval"]
    return (
        f"The fine-tuned model was kept. On the test images it scores {after:.1%}, against "
        f"{before:.1%} before fine-tuning"
        + (", which is within its 95% interval." if low <= before <= high else ".")
    )


def against_guessing(task: Task, score: JsonObject) -> str:
    baseline = score[f"baseline_{task.figure}"]
    text = f"{task.baseline} scores {baseline:.1%}."
    if score[task.figure] <= baseline:
        return f"{text} The model is no better than that."
    if score["interval"][0] <= baseline:
        return f"{text} The model may be no better than that: its lead could be chance."
    return text


def relabelling_advice(audit: Mapping[str, int]) -> str:
    """Nothing, unless some suspects are held-out images."""
    number = audit.get("held_out_suspects")
    if not number:
        return ""
    return (
        f"Test or validation images among them: {number:,}. Relabelling those by the model's "
        "advice raises its score and doesn't make it better, so judge them by eye alone."
    )


def _why_no_headline(metrics: JsonObject) -> str:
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


def shell_path(path: Path) -> str:
    """The path as short as it can be, and ready to paste into a shell."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def program(name: str) -> str:
    """How to call it. After `make train`, the virtual environment isn't on the PATH."""
    own = Path(sys.executable).with_name(name)
    return shell_path(own) if own.exists() and shutil.which(name) != str(own) else name
