"""Accuracy and time of each way to train, and of fine-tuning with timm, on the same splits."""

import json
import shutil
from argparse import ArgumentParser, Namespace
from statistics import mean

from benchmarks.harness import (
    FLOWERS,
    PEERS,
    machine,
    peers_python,
    timed,
    verdict,
    workspace,
)

# With a tenth for the test, rng would hide a difference of two points.
SPLIT = ("split.validation=0.1", "split.test=0.3")
CHOICES = {
    "default": (),
    "views": ("train.views=2",),
    "finetune": ("train=finetune",),
    "mobilenet": ("model=mobilenet_v3",),
    "mobilenet-finetune": ("model=mobilenet_v3", "train=finetune"),
    "dinov2": ("model=dinov2",),
    "dinov2-finetune": ("model=dinov2", "train=finetune"),
}


def add_arguments(parser: ArgumentParser) -> None:
    names = [*CHOICES, "timm"]
    parser.add_argument("--choices", nargs="+", default=names, choices=names)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the split")


def main(options: Namespace) -> None:
    print(machine())
    accuracy, seconds = {}, {}
    with workspace() as folder:
        cache = folder / "cache"

        def train(name: str, seed: int) -> tuple[float, float]:
            run = folder / f"{name}-{seed}"
            data = (f"data.path={options.photos}", *SPLIT, f"split.seed={seed}")
            command = (*FLOWERS, "train", *CHOICES[name], "device=cpu")
            if seed == options.seeds[0]:  # Time it with engines converted, and no features.
                few = (f"data.path={few_photos}", "split.folds=0", "train.epochs=1")
                timed(*command, *few, f"hydra.run.dir={run}-warm-up", cache=cache)
                shutil.rmtree(cache / "features")
            timing = timed(*command, *data, f"hydra.run.dir={run}", cache=cache)
            metrics = json.loads((run / "metrics.json").read_text())
            print(f"{name:16} split {seed} {timing} {metrics.get('finetune', '')}", flush=True)
            return metrics["test"]["accuracy"], timing.seconds

        def train_timm(name: str, seed: int) -> tuple[float, float]:
            weights = next(cache.glob("weights/inception*/model.safetensors"))
            split = next(folder.glob(f"*-{seed}/split.csv"))  # From any choice before it.
            recipe = (peers_python(), PEERS / "timm_finetune.py")
            timing = timed(*recipe, options.photos, weights, split)
            print(f"{name:16} split {seed} {timing}", flush=True)
            return float(timing.output.split()[-1]), timing.seconds

        few_photos = folder / "few"
        for photo in sorted(options.photos.glob("*/*.jpg"))[::100]:
            (few_photos / photo.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, few_photos / photo.parent.name)
        for name in options.choices:
            results = [(train if name in CHOICES else train_timm)(name, s) for s in options.seeds]
            scores = [round(100 * score, 2) for score, _ in results]
            accuracy[name], seconds[name] = mean(scores), results[0][1]
            print(f"{name:16} {accuracy[name]:.2f}% {scores} {seconds[name]:.0f} s", flush=True)
    if {"finetune", "timm"} <= set(accuracy):
        verdict("Fine-tuned accuracy", accuracy["finetune"], at_least=accuracy["timm"])
        verdict("Speed over timm", seconds["timm"] / seconds["finetune"], at_least=3)
    if {"finetune", "default"} <= set(accuracy):
        verdict("Points above the head", accuracy["finetune"] - accuracy["default"], at_least=1)
