"""What the terminal shows when a run ends."""

import shlex
import shutil
import sys
from pathlib import Path

from flowers import console
from flowers.data.samples import SPLITS
from flowers.results.run import Run


def describe(run: Run) -> str:
    metrics, folder = run.metrics, typed(run.folder)
    rows = [("", "images", "accuracy")]
    for split in SPLITS:
        accuracy = f"{metrics[split]['accuracy']:.1%}" if split in metrics else ""
        rows.append((split, f"{metrics['counts'][split]:,}", accuracy))
    if skipped := metrics["counts"]["skipped"]:
        rows.append(("skipped", f"{skipped:,}", "see skipped.csv"))
    features = metrics["features"]
    return "\n".join(
        (
            f"\n{len(run.classes):,} classes: {console.some(run.classes)}",
            f"Features: {features['computed']:,} computed, {features['cached']:,} from the cache\n",
            console.table(rows),
            f"\nSaved in {folder}. Next:",
            f"  {_command('flowers')} predict {folder} PHOTO.jpg",
            f"  {_command('tensorboard')} --logdir {typed(run.folder.parent)}",
        )
    )


def typed(path: Path) -> str:
    """As short as it can be, and ready to paste into a shell."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _command(name: str) -> str:
    """After `make train`, the virtual environment isn't on the PATH."""
    own = Path(sys.executable).with_name(name)
    return typed(own) if own.exists() and shutil.which(name) != str(own) else name
