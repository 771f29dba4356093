"""Time for each trial of a grid on 3,670 cached photos, and memory over a hundred trials."""

import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.harness import FLOWERS, ROOT, machine, timed, verdict
from benchmarks.inputs import filled_up


def main(options: Namespace) -> None:
    original = options.photos
    print(machine())
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        train = (*FLOWERS, "train", f"data.path={filled_up(original, Path(name, 'photos'))}")
        timed(*train, f"hydra.run.dir={name}/warm-up")

        def grid(trials: int):
            axes = ("train.learning_rate=1e-4,1e-3", f"seed=range({trials // 2})")
            return timed(*train, "-m", *axes, f"hydra.sweep.dir={name}/{trials}")

        few, usual, many = grid(10), grid(24), grid(100)
        print(f" 10 trials {few}\n 24 trials {usual}\n100 trials {many}")
        verdict(
            "Seconds a trial of 24, start-up and winner included", usual.seconds / 24, at_most=1
        )
        verdict("Seconds for each further trial", (many.seconds - few.seconds) / 90, at_most=1)
        verdict("Memory after 100 over 10", many.gigabytes / few.gigabytes, at_most=1.2)
