"""How often each export format agrees with `flowers predict` on raw photos."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
from PIL import Image

import flowers
from benchmarks.harness import ROOT, verdict
from flowers.model.export import export
from flowers.model.formats import FORMATS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--every", type=int, default=1, help="use only every Nth photo")


def main(options: Namespace) -> None:
    paths = sorted(options.photos.glob("*/*.jpg"))[:: options.every]
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        run = flowers.train(options.photos, output=Path(name, "run"))
        fast = [prediction.predicted for prediction in run.predict(paths)]
        for kind, form in FORMATS.items():
            output = Path(name, f"model{form.suffix}")
            export(run.classifier, kind, output)
            classify = form.open(output)
            raw = (np.asarray(Image.open(path).convert("RGB"), np.float32)[None] for path in paths)
            own = [run.classes[classify(image).argmax()] for image in raw]
            verdict(f"{kind}, {len(paths)} photos", np.mean(np.equal(fast, own)), at_least=0.99)
