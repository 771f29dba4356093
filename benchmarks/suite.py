"""Accuracy and macro F1 of the default settings on five unlike tasks, in 5 folds.

Its PHOTOS is the folder that holds the five data sets.
"""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

import flowers
from benchmarks.harness import ROOT, verdict

TASKS = {
    "flowers": ("flower_photos",),
    "birds": ("birds",),
    "trash": ("trash",),
    "symptoms": ("coffee_symptoms",),
    "severity": ("coffee_leaves/dataset.csv", "data.label_key=severity"),
}
TARGETS = {
    "inception_v3": (86, 81.5),
    "dinov2": (90.5, 86.5),
    "mobilenet_v3": (86, 81.5),
    "dinov2_base": (90.5, 86.5),
}
# What the first release scored. No task may fall by more than half a point.
# A newer model is held to InceptionV3's.
FLOORS = {"inception_v3": (92.4, 81.7, 85.8, 93.4, 58.6), "dinov2": (97.3, 92.3, 90.2, 91.6, 52.6)}
OWN_TARGETS = {"dinov2_base": {"flowers": 98, "birds": 93.5, "trash": 94.5, "symptoms": 97}}


DISEASES = ("coffee_leaves", "data.label_key=[miner,rust,phoma,cercospora]")
MULTI_LABEL_TARGETS = {"inception_v3": 84, "dinov2": 85.5}


def scores(data: Path, task: tuple[str, ...], model: str, seed: int) -> tuple[float, float]:
    path, *settings = task
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as folder:
        split = {"folds": 5, "seed": seed}
        run = flowers.train(data / path, *settings, model=model, split=split, output=folder)
    found = run.metrics["cross_validation"]
    return 100 * found[run.classifier.task.figure], 100 * found["macro_f1"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", default=list(TARGETS), choices=list(TARGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the folds")


def main(options: Namespace) -> None:
    for model in options.models:
        found = np.array(
            [
                [scores(options.photos, task, model, seed) for seed in options.seeds]
                for task in TASKS.values()
            ]
        )
        print(f"{model}, accuracy and macro F1 by seed: {found.mean(axis=0).round(2).tolist()}")
        for task, own, floor in zip(
            TASKS, found.mean(axis=1), FLOORS.get(model, FLOORS["inception_v3"]), strict=True
        ):
            least = OWN_TARGETS.get(model, {}).get(task, floor - 0.5)
            verdict(f"{model}, {task} (macro F1 {own[1]:.1f})", own[0], at_least=least)
        means = found.mean(axis=(0, 1))
        for name, mean, target in zip(("accuracy", "macro F1"), means, TARGETS[model], strict=True):
            verdict(f"{model}, mean {name}", mean, at_least=target)
        diseases = [scores(options.photos, DISEASES, model, seed) for seed in options.seeds]
        precision, f1 = np.mean(diseases, axis=0)
        name = f"{model}, mean average precision of four diseases (macro F1 {f1:.1f})"
        verdict(name, precision, at_least=MULTI_LABEL_TARGETS.get(model, 84))
