"""Proves a GPU: checks each backbone on it, then times JPEGs to a trained head beside timm.

It works offline under any Keras backend. Without PHOTOS it draws its own pictures.
"""

import json
import os
import random
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.harness import PEERS, ROOT, machine, run_and_time, timed, verdict
from flowers.backbones import ARCHITECTURES, weights
from flowers.data.images import drawing
from flowers.errors import FlowersError
from flowers.system import framework, storage
from flowers.system.parallel import usable_cores

PHOTOS_ARE_OPTIONAL = True
CHECKS = ("features", "train", "fine-tune", "predict", "full card")
TIMM_NAMES = {"inception_v3": "inception_v3", "mobilenet_v3": "mobilenetv3_large_100"}
CHECKED_PHOTOS, REHEARSED_PHOTOS, PAIRS = 240, 36, 3


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", default=list(ARCHITECTURES), choices=ARCHITECTURES)
    parser.add_argument("--weights", type=Path, help="a folder of MODEL.safetensors files")
    parser.add_argument("--images", type=int, default=inputs.PHOTO_COUNT, help="how many are timed")
    parser.add_argument("--rehearse", action="store_true", help="the CPU stands in for a GPU")


def main(options: Namespace) -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    weight_files = {name: find_weights(name, options.weights) for name in options.models}
    if options.rehearse:
        os.environ["FLOWERS_REHEARSAL"] = "1"
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        folder = Path(name)
        os.environ["FLOWERS_CACHE"] = str(folder / "cache")
        number = REHEARSED_PHOTOS if options.rehearse else options.images
        photos = make_photos(options.photos, folder / "photos", number)
        few = inputs.filled_up(photos, folder / "few", min(number, CHECKED_PHOTOS))
        results = {name: check(name, path, few, folder) for name, path in weight_files.items()}
        has_passed = all(
            results[name].get(title, {}).get("passed") for name in results for title in CHECKS
        )
        timed_name = next((name for name in options.models if name in TIMM_NAMES), None)
        print_table(results, options.rehearse)
        if has_passed and timed_name:
            race(timed_name, weight_files[timed_name], photos, folder, options.rehearse)
    if not has_passed:
        sys.exit("Not every check passed.")


def find_weights(name: str, folder: Path | None) -> Path:
    local = str(folder.absolute() / f"{name}.safetensors") if folder else None
    try:
        return weights.locate(ARCHITECTURES[name].weights, local)[0]
    except FlowersError:
        sys.exit(
            f"There are no weights for {name}. Run `flowers train model={name}` once with a "
            f"network, give --weights a folder with {name}.safetensors, or choose other --models."
        )


def make_photos(given: Path | None, folder: Path, number: int) -> Path:
    if given:
        return inputs.filled_up(given, folder, number)
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        list(pool.map(draw, [folder] * number, range(number), chunksize=20))
    return folder


def draw(folder: Path, index: int) -> None:
    kind = ("daisy", "roses", "tulips")[index % 3]
    (folder / kind).mkdir(parents=True, exist_ok=True)
    drawing.scene(kind, random.Random(index)).save(folder / kind / f"{index:06}.jpg", quality=90)


def check(name: str, weight_file: Path, photos: Path, folder: Path) -> dict[str, dict]:
    """In a process of its own, so that a crash costs only this backbone's remaining checks."""
    print(f"Checking {name}.", flush=True)
    record = folder / f"{name}.json"
    command = (sys.executable, "-m", "benchmarks.gpu_checks", name, weight_file, photos, record)
    timing, status = run_and_time(*command)
    found = json.loads(record.read_text()) if record.exists() else {}
    if status:
        print(timing.output[-4000:], flush=True)
    return found


def print_table(results: dict[str, dict], is_rehearsal: bool) -> None:
    engines = {found["engine"] for found in results.values() if "engine" in found}
    title = "A rehearsal on the CPU" if is_rehearsal else "On a GPU"
    print(f"\n{title}, under {framework.backend()}: {'; '.join(engines)}. {machine()}\n")
    print(f"| Backbone | {' | '.join(title.capitalize() for title in CHECKS)} |")
    print("|---" * (1 + len(CHECKS)) + "|")
    for name, found in results.items():
        cells = []
        for title in CHECKS:
            if title not in found:
                cells.append("not reached")
                continue
            mark = "" if found[title]["passed"] else "**Failed:** "
            cells.append(f"{mark}{found[title]['said']}, {found[title]['seconds']:.0f} s")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def race(name: str, weight_file: Path, photos: Path, folder: Path, is_rehearsal: bool) -> None:
    """Time whole processes, with compiled code in the cache and no features."""
    if not find_spec("timm"):
        print("\nInstall timm and torchvision to time flowers beside them.")
        return
    own_command = (sys.executable, "-m", "benchmarks.gpu_stand_in" if is_rehearsal else "flowers")
    settings = (
        f"data.path={photos}",
        f"model={name}",
        f"model.weights={weight_file}",
        "device=gpu",
    )
    peer_command = (sys.executable, PEERS / "timm_gpu.py", TIMM_NAMES[name], weight_file, photos)
    pairs = []
    for pair in range(1 if is_rehearsal else PAIRS):
        storage.remove(folder / "cache" / "features")
        own = timed(*own_command, "train", *settings, f"hydra.run.dir={folder / f'timed{pair}'}")
        peer = timed(*peer_command, folder / "head.pt", "cpu" if is_rehearsal else "cuda")
        pairs.append((own.seconds, peer.seconds))
    ratio = median(peer / own for own, peer in pairs)
    own_seconds, peer_seconds = (median(side) for side in zip(*pairs, strict=True))
    images = len(list(photos.glob("*/*")))
    print("\n| JPEGs to a trained head | flowers | timm | flowers is faster by | Target |")
    print("|---|---|---|---|---|")
    print(
        f"| {images:,}, {name} | {own_seconds:.1f} s | {peer_seconds:.1f} s | {ratio:.2f}x | 2x |\n"
    )
    if not is_rehearsal:
        verdict("Speed over timm", ratio, at_least=2)
