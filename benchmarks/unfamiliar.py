"""How often a picture of none of the classes scores over 0.7, and what flattening costs the rest.

Its PHOTOS is the folder that holds the five data sets.
"""

import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace

import numpy as np

from benchmarks.harness import settings_for, verdict
from benchmarks.suite import TASKS
from flowers import pipeline
from flowers.backbones import ARCHITECTURES
from flowers.data.images.decode import decode
from flowers.training.experiment import Experiment
from flowers.training.head import Head
from flowers.training.prepared import Prepared
from flowers.training.tasks.intervals import calibration_error

RELATED = {"symptoms", "severity"}
SURE, FEW = 0.7, 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", default=list(ARCHITECTURES), choices=ARCHITECTURES)


def blank_and_noise() -> list[np.ndarray]:
    rng = np.random.default_rng(1)
    colours = [0, 128, 255, *rng.integers(0, 256, (7, 3))]
    pictures = [np.full((8, 8, 3), colour, np.uint8) for colour in colours]
    return pictures + [
        rng.integers(0, 256, (side, side, 3), np.uint8) for side in (32, 100, 224, 300, 600) * 2
    ]


def share_sure(data: Prepared, head: Head, features: np.ndarray) -> float:
    return 100 * np.mean(
        data.task.confidence(data.task.probabilities(head.logits(features))) > SURE
    )


def rise_in_calibration_error(data: Prepared, head: Head) -> float:
    rows, task, errors = data.clean_rows("test"), data.task, []
    for one in (head, replace(head, familiarity=None)):
        found = task.probabilities(one.logits(data.features.matrix, rows))
        errors.append(
            calibration_error(
                task.confidence(found), task.is_right(found, data.selection.labels[rows])
            )
        )
    return 100 * (errors[0] - errors[1])


def with_only(data: Prepared, is_kept: np.ndarray) -> Prepared:
    """The test images stay."""
    splits = [
        split if kept or split == "test" else None
        for split, kept in zip(data.selection.splits, is_kept, strict=True)
    ]
    return replace(data, selection=replace(data.selection, splits=splits), starts={})


def main(options: Namespace) -> None:
    for model in options.models:
        settings = {
            task: settings_for(options.photos / path, f"model={model}", "split.test=0.3", *more)
            for task, (path, *more) in TASKS.items()
        }
        prepared = {task: pipeline.prepare(own) for task, own in settings.items()}
        engine, most = prepared["trash"].engine, 10 if model == "inception_v3" else 2
        shape = engine.backbone.identity.shape
        nothing = engine.start(1)([decode(picture, shape) for picture in blank_and_noise()])
        for task, data in prepared.items():
            labels, train = data.selection.labels, data.selection.rows("train")
            few = np.concatenate([train[labels[train] == one][:FEW] for one in np.unique(labels)])
            of_few = with_only(data, np.isin(np.arange(len(labels)), few))
            head, head_of_few, head_without_first = (
                Experiment(one, settings[task]).fit(lambda epoch: None).head
                for one in (data, of_few, with_only(data, labels > 0))
            )
            others = [one for one in prepared if one != task and {one, task} != RELATED]
            unrelated = np.concatenate([prepared[one].features.matrix[::3] for one in others])
            name = f"{model}, {task}"
            verdict(f"{name}, % of unrelated", share_sure(data, head, unrelated), at_most=most)
            verdict(f"{name}, % of blank and noise", share_sure(data, head, nothing), at_most=most)
            for title, own, its_head in (
                ("all", data, head),
                (f"{FEW} a class", of_few, head_of_few),
            ):
                rise = rise_in_calibration_error(own, its_head)
                verdict(f"{name}, calibration error's rise with {title}", rise, at_most=1)
            siblings, began = data.features.matrix[labels == 0], time.perf_counter()
            _ = replace(data).familiarity
            print(
                f"{name}: learned in {time.perf_counter() - began:.2f} s. "
                f"{share_sure(data, replace(head, familiarity=None), unrelated):.0f}% of unrelated "
                f"without flattening. {share_sure(data, head_without_first, siblings):.0f}% "
                "of a class that was withheld"
            )
