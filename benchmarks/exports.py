"""Each export's size and time, and how often it agrees with `flowers predict` on raw photos."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
from PIL import Image

import flowers
from benchmarks.harness import ROOT, verdict
from flowers.backbones import ARCHITECTURES
from flowers.model.formats import FORMATS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--every", type=int, default=1, help="use only every Nth photo")
    parser.add_argument("--model", default="inception_v3", choices=ARCHITECTURES)
    parser.add_argument("--formats", nargs="+", default=list(FORMATS), choices=FORMATS)


def main(options: Namespace) -> None:
    paths = sorted(options.photos.glob("*/*.jpg"))[:: options.every]
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        run = flowers.train(options.photos, model=options.model, output=Path(name, "run"))
        fast = [prediction.predicted for prediction in run.predict(paths)]
        for kind in options.formats:
            form = FORMATS[kind]
            plain = run.export(kind, Path(name, f"model{form.suffix}"))
            classify = form.open(plain.path)
            raw = (np.asarray(Image.open(path).convert("RGB"), np.float32)[None] for path in paths)
            own = [run.classes[classify(image).argmax()] for image in raw]
            verdict(f"{kind}, {len(paths)} photos", np.mean(np.equal(fast, own)), at_least=0.99)
            if form.has_int8:
                small = run.export(kind, Path(name, f"small{form.suffix}"), int8=True)
                score, slowdown = (
                    small.check.held_out,
                    small.check.milliseconds / plain.check.milliseconds,
                )
                verdict(f"{kind} in int8, size", small.megabytes / plain.megabytes, at_most=1 / 3)
                verdict(f"{kind} in int8, time", slowdown, at_most=1)
                verdict(
                    f"{kind} in int8, points lost",
                    100 * (score.runs_figure - score.figure),
                    at_most=1,
                )
