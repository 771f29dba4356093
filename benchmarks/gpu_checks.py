"""One backbone's checks on a GPU: MODEL WEIGHTS PHOTOS RECORD.json"""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import flowers
from benchmarks import gpu_stand_in
from benchmarks.harness import settings_for
from flowers.backbones import open_backbone
from flowers.data.images.decode import decode
from flowers.engines import compiling, memory
from flowers.engines.batches import FixedBatches
from flowers.engines.choosing import choose_engine
from flowers.system import csv_files, framework, process, storage

IS_REHEARSAL = bool(os.environ.get("FLOWERS_REHEARSAL"))
COMPARED = 8
BALLAST_BLOCK, BLOCKS_LEFT_FREE = 256 << 20, 4
TOO_LARGE_A_BATCH = 1024


class Checks:
    """Each returns whether it passed, and what it found."""

    def __init__(self, model: str, weights: str, photos: Path, folder: Path) -> None:
        self.photos, self.folder = photos, folder
        self.settings = (
            f"model={model}",
            f"model.weights={weights}",
            "device=gpu",
            "split.folds=0",
        )
        self.backbone = open_backbone(settings_for(photos, *self.settings).model)
        self.engine = choose_engine(self.backbone, "auto", "gpu")
        paths = sorted(photos.glob("*/*"), key=lambda path: path.name)[:COMPARED]
        self.images = [decode(path.read_bytes(), self.backbone.identity.shape) for path in paths]

    def features(self) -> tuple[bool, str]:
        with framework.on_device("cpu"):
            self.exact = self.backbone.build().predict_on_batch(np.float32(self.images))
        self.network = self.engine.start(COMPARED)
        cosine = self.least_cosine(self.network(self.images))
        return cosine > 0.999, f"cosine {cosine:.5f} in {self.engine.precision}"

    def train(self) -> tuple[bool, str]:
        self.run = flowers.train(
            self.photos, *self.settings, "split.test=0.3", output=self.folder / "head"
        )
        return beats_guessing(self.run)

    def fine_tune(self) -> tuple[bool, str]:
        # Without validation, the tuned model is the one that is kept and scored.
        tuning = ["train=finetune", "split.validation=0", "split.test=0.3"]
        if IS_REHEARSAL:
            tuning += ["train.blocks=1", "train.epochs=1"]
        else:  # So that TensorFlow's compiler meets the card here, and not first in a long job.
            compiling.FEWEST_IMAGES_TO_TRAIN = compiling.FEWEST_IMAGES_TO_PREDICT = 0
        run = flowers.train(self.photos, *self.settings, *tuning, output=self.folder / "tuned")
        has_learned, said = beats_guessing(run)
        return has_learned and run.metrics["finetune"]["kept_epoch"] > 0, said

    def predict(self) -> tuple[bool, str]:
        rows = csv_files.read(self.run.folder / "predictions.csv")
        found = self.run.predict([self.photos / row["sample"] for row in rows], device="gpu")
        same = sum(one.predicted == row["predicted"] for one, row in zip(found, rows, strict=True))
        return same >= 0.98 * len(rows), f"{same} of {len(rows)} as in training"

    def full_card(self) -> tuple[bool, str]:
        with (small_stand_in if IS_REHEARSAL else filled_card)(self.network):
            self.network.size = TOO_LARGE_A_BATCH
            cosine = self.least_cosine(self.network(self.images))
        has_recovered = self.network.size < TOO_LARGE_A_BATCH and cosine > 0.999
        return has_recovered, f"went on in batches of {self.network.size}"

    def least_cosine(self, features: np.ndarray) -> float:
        lengths = np.linalg.norm(features, axis=1) * np.linalg.norm(self.exact, axis=1)
        return float(((features * self.exact).sum(axis=1) / lengths).min())


def beats_guessing(run: flowers.Run) -> tuple[bool, str]:
    test = run.metrics["test"]
    has_passed = run.metrics["device"] == "gpu" and test["interval"][0] > test["baseline_accuracy"]
    return has_passed, f"{test['accuracy']:.0%} accuracy"


@contextmanager
def filled_card(network: FixedBatches) -> Iterator[None]:
    """Take all of the card's memory but about a gigabyte."""
    ops, ballast = framework.load_keras().ops, []
    try:
        while True:
            block = ops.ones((BALLAST_BLOCK // 4,), "float32")
            ops.convert_to_numpy(block[0])  # JAX reports a failure only when it is waited for.
            ballast.append(block)
    except Exception as error:
        if not memory.is_out_of_memory(error):
            raise
    block = None
    del ballast[-BLOCKS_LEFT_FREE:]
    yield


@contextmanager
def small_stand_in(network: FixedBatches) -> Iterator[None]:
    predict = network._predict

    def with_little_room(batch: np.ndarray) -> np.ndarray:
        if len(batch) > gpu_stand_in.BATCH_SIZE:
            raise RuntimeError("CUDNN_STATUS_ALLOC_FAILED")
        return predict(batch)

    network._predict = with_little_room
    yield


def main(model: str, weights: str, photos: str, record: str) -> None:
    if IS_REHEARSAL:
        gpu_stand_in.install()
    checks = Checks(model, weights, Path(photos), Path(record).with_suffix(""))
    results = {"engine": f"{checks.engine.hardware}, {checks.engine.name}"}
    for title, check in {
        "features": checks.features,
        "train": checks.train,
        "fine-tune": checks.fine_tune,
        "predict": checks.predict,
        "full card": checks.full_card,
    }.items():
        start = time.perf_counter()
        try:
            has_passed, said = check()
        except Exception as error:
            traceback.print_exc()
            has_passed, said = False, type(error).__name__
        seconds = time.perf_counter() - start
        results[title] = {"passed": bool(has_passed), "said": said, "seconds": seconds}
        storage.write_json(Path(record), results)  # Each time, since the next check may crash.
    sys.exit(not all(results[title]["passed"] for title in results if title != "engine"))


if __name__ == "__main__":
    with process.owned():
        main(*sys.argv[1:])
