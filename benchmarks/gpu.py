"""The GPU engine: its features against float32, and its speed beside timm.

Works offline under any Keras backend, in an environment that also has timm.
"""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from benchmarks.harness import PEERS, machine, verdict
from flowers.backbones import inception_v3, open_backbone, weights
from flowers.data.sources.opening import open_source
from flowers.engines.choosing import choose_engine
from flowers.engines.computing import compute
from flowers.settings import DataSettings, ModelSettings
from flowers.system.parallel import usable_cores

CHECKED = 128


def features(samples, engine) -> np.ndarray:
    return np.stack([row["features"] for row in compute(samples, engine)])


def timm_features(photos: Path, weights_file: Path, number: int) -> tuple[np.ndarray, float]:
    """Float32 features of the first photos, and images a second with autocast once warm."""
    import torch

    sys.path.append(str(PEERS))
    from common import image_folder, inception

    model = inception(weights_file).cuda().to(memory_format=torch.channels_last)
    images = image_folder(photos)
    with torch.inference_mode():
        torch.backends.cudnn.allow_tf32 = False
        exact = model(torch.stack([images[index][0] for index in range(CHECKED)]).cuda())
        torch.backends.cudnn.benchmark = True
        repeated = torch.utils.data.Subset(images, [index % len(images) for index in range(number)])
        loader = torch.utils.data.DataLoader(
            repeated, 128, num_workers=usable_cores(), pin_memory=True, persistent_workers=True
        )
        for _ in ("warm up", "timed"):
            start = time.perf_counter()
            with torch.autocast("cuda"):
                outputs = [
                    model(batch.cuda(non_blocking=True).to(memory_format=torch.channels_last))
                    for batch, _ in loader
                ]
            torch.cat(outputs).cpu()
    return exact.cpu().numpy(), number / (time.perf_counter() - start)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--weights", help="a local model.safetensors")
    parser.add_argument("--images", type=int, default=20_480, help="the photos are repeated")


def main(options: Namespace) -> None:
    samples = open_source(str(options.photos), DataSettings()).labelled
    backbone = open_backbone(ModelSettings("inception_v3", options.weights, "auto", "all_blocks"))

    engine = choose_engine(backbone, "auto", "gpu")
    start = time.perf_counter()
    mixed = features(samples[:CHECKED], engine).astype(np.float32)
    print(f"{machine()}; {engine}; first batch after {time.perf_counter() - start:.1f} s")
    start = time.perf_counter()
    features([samples[index % len(samples)] for index in range(options.images)], engine)
    speed = options.images / (time.perf_counter() - start)

    exact = features(samples[:CHECKED], choose_engine(backbone, "float32", "gpu")).astype(
        np.float32
    )
    norms = np.linalg.norm(mixed, axis=1) * np.linalg.norm(exact, axis=1)
    verdict(
        "Worst cosine with float32", ((mixed * exact).sum(axis=1) / norms).min(), at_least=0.999
    )
    weights_file, _ = weights.locate(inception_v3.INCEPTION_V3.weights, options.weights)
    reference, peer_speed = timm_features(options.photos, weights_file, options.images)
    error = np.linalg.norm(exact[:, -2048:] - reference) / np.linalg.norm(reference)
    print(f"Float32 against timm, stored as float16: relative error {error:.1e}")
    print(f"JPEGs to features: flowers {speed:,.0f} images/s, timm {peer_speed:,.0f}")
    verdict("Speed over timm", speed / peer_speed, at_least=2)
