"""Mean test accuracy over ten split seeds, and how well model.keras agrees with the engine."""

import tempfile
from pathlib import Path

import numpy as np
from harness import ROOT, parser, verdict
from PIL import Image

import flowers
from flowers.data import writers
from flowers.data.sources import open_source
from flowers.settings import DataSettings


def main() -> None:
    photos = parser(__doc__).parse_args().photos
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

        run, paths = runs[0], sorted(photos.glob("*/*.jpg"))
        fast = [prediction.predicted for prediction in run.predict(paths)]
        raw = (np.asarray(Image.open(path).convert("RGB"))[None] for path in paths)
        plain = [run.classes[run.model.predict_on_batch(image).argmax()] for image in raw]
        verdict("Agreement with model.keras", np.mean(np.equal(fast, plain)), at_least=0.99)


if __name__ == "__main__":
    main()
