"""Test accuracy over ten split seeds, what int8 costs, and how well model.keras agrees."""

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
from PIL import Image

import flowers
from benchmarks.harness import ROOT, verdict
from flowers.data.convert import writers
from flowers.data.sources.opening import open_source
from flowers.settings import DataSettings


def cross_validated(photos: Path, precision: str, folder: Path) -> float:
    """Every photo is scored three times, since a test set can't show a third of a point."""
    runs = (
        flowers.train(
            photos,
            model={"precision": precision},
            split={"seed": seed, "folds": 5},
            output=folder / f"{precision}{seed}",
        )
        for seed in range(3)
    )
    return 100 * np.mean([run.metrics["cross_validation"]["accuracy"] for run in runs])


def main(options: Namespace) -> None:
    photos = options.photos
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        folder = Path(name)
        source = open_source(str(photos), DataSettings())
        writers.shards(source.labelled, source.classes, folder / "photos.tfrecords")
        for kind, path in (("directory", photos), ("tfrecord", folder / "photos.tfrecords-*")):
            runs = [
                flowers.train(path, split={"seed": seed}, output=folder / f"{kind}{seed}")
                for seed in range(10)
            ]
            scores = [100 * run.metrics["test"]["accuracy"] for run in runs]
            verdict(f"Accuracy, {kind} (sd {np.std(scores):.1f})", np.mean(scores), at_least=91.5)

        fast, exact = (cross_validated(photos, one, folder) for one in ("auto", "float32"))
        verdict(f"Points below float32's {exact:.2f}", exact - fast, at_most=0.3)

        run, paths = runs[0], sorted(photos.glob("*/*.jpg"))
        engine = [prediction.predicted for prediction in run.predict(paths)]
        raw = (np.asarray(Image.open(path).convert("RGB"))[None] for path in paths)
        plain = [run.classes[run.model.predict_on_batch(image).argmax()] for image in raw]
        verdict("Agreement with model.keras", np.mean(np.equal(engine, plain)), at_least=0.99)
