"""Each way to train: its accuracy on the suite and its costs, and fine-tuning beside timm's.

Its PHOTOS is the folder that holds the five data sets.
"""

import json
import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import mean

from benchmarks.harness import FLOWERS, PEERS, ROOT, Timing, machine, peers_python, timed, verdict
from benchmarks.suite import TASKS
from flowers.backbones import ARCHITECTURES, weights
from flowers.system import cache_folder

# With a tenth for the test, luck would hide a difference of two points.
SPLIT = ("split.validation=0.1", "split.test=0.3")
CHOICES = {
    **{name: (f"model={name}",) for name in ARCHITECTURES},
    **{f"{name}-finetune": (f"model={name}", "train=finetune") for name in ARCHITECTURES},
    "mobilenet_v3-320": ("model=mobilenet_v3", "model.size=320"),
    "mobilenet_v3-views": ("model=mobilenet_v3", "train.views=2"),
}
PEER_RATES, PEER_EPOCHS = {"inception_v3": 5e-4, "mobilenet_v3": 1e-3}, 3
PEER_TASKS = ("trash", "symptoms", "birds")


def add_arguments(parser: ArgumentParser) -> None:
    names = [*CHOICES, *(f"{name}-timm" for name in PEER_RATES)]
    parser.add_argument("--choices", nargs="+", default=names, choices=names)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the split")
    parser.add_argument("--cached", action="store_true", help="reuse features, and time nothing")


def main(options: Namespace) -> None:
    print(machine())
    found: dict[str, dict[str, tuple[float, float]]] = {}
    for name in options.choices:
        train = train_timm if name.endswith("-timm") else train_flowers
        for task in options.tasks:
            if train is train_timm and task not in PEER_TASKS:
                continue
            results = []
            for seed in options.seeds:
                with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as folder:
                    accuracy, timing, more = train(options, name, task, seed, Path(folder))
                costs = "" if options.cached else timing
                print(f"{name:22} {task:9} {seed} {accuracy:.1f}% {costs} {more}", flush=True)
                results.append((accuracy, timing.seconds))
            found.setdefault(name, {})[task] = tuple(map(mean, zip(*results, strict=True)))
    for name, by_task in found.items():
        print(f"{name:22} mean {mean(accuracy for accuracy, _ in by_task.values()):.1f}%")
    for model in PEER_RATES:
        compare(model, found, is_timed=not options.cached)


def compare(model: str, found: dict[str, dict[str, tuple[float, float]]], is_timed: bool) -> None:
    def means(name: str) -> list[float]:
        pairs = [pair for task, pair in found.get(name, {}).items() if task in PEER_TASKS]
        return list(map(mean, zip(*pairs, strict=True)))

    plain, tuned, peer = (means(model + way) for way in ("", "-finetune", "-timm"))
    if tuned and plain:
        verdict(f"{model}, points above the head", tuned[0] - plain[0], at_least=1.5)
    if tuned and peer:
        verdict(f"{model}, points above timm", tuned[0] - peer[0], at_least=0)
        if is_timed:
            verdict(f"{model}, speed over timm", peer[1] / tuned[1], at_least=3)


def arguments(options: Namespace, task: str, seed: int) -> tuple[str, ...]:
    path, *settings = TASKS[task]
    data = f"data.path={options.photos / path}"
    return (*FLOWERS, "train", data, *settings, *SPLIT, f"split.seed={seed}", "device=cpu")


def train_flowers(
    options: Namespace, name: str, task: str, seed: int, folder: Path
) -> tuple[float, Timing, str]:
    command, cache = (*arguments(options, task, seed), *CHOICES[name]), None
    if not options.cached:  # Time it with the weights and the engine cached, and no features.
        few = ("data.limit=2", "split.folds=0", "train.epochs=1")
        timed(*command, *few, f"hydra.run.dir={folder / 'warm-up'}")
        cache = folder / "cache"
        for kind in ("weights", "engines", "models"):
            shutil.copytree(cache_folder.cache_root() / kind, cache / kind)
    timing = timed(*command, f"hydra.run.dir={folder / 'run'}", cache=cache)
    metrics = json.loads((folder / "run/metrics.json").read_text())
    megabytes = (folder / "run/model.keras").stat().st_size / 1e6
    more = f"{megabytes:.0f} MB {metrics.get('finetune', '')}"
    return 100 * metrics["test"]["accuracy"], timing, more


def train_timm(
    options: Namespace, name: str, task: str, seed: int, folder: Path
) -> tuple[float, Timing, str]:
    model = name.removesuffix("-timm")
    timed(*arguments(options, task, seed), "model=mobilenet_v3", f"hydra.run.dir={folder}")
    weights_file, _ = weights.locate(ARCHITECTURES[model].weights, None)
    timing = timed(
        *(peers_python(), PEERS / "timm_finetune.py", options.photos / TASKS[task][0], model),
        *(weights_file, folder / "split.csv", PEER_RATES[model], PEER_EPOCHS),
    )
    return 100 * float(timing.output.split()[-1]), timing, ""
