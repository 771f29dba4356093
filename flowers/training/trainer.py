"""Trains a head on from its closed-form start, and lets validation choose the epoch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flowers.engines import memory
from flowers.errors import Diverged
from flowers.settings import FitSettings
from flowers.system.framework import load_keras, on_device
from flowers.system.parallel import one_blas_thread
from flowers.training.head import Head, LabelledFeatures
from flowers.training.ridge import Start, fit_start
from flowers.training.tasks import FEWEST_TO_CHOOSE, Score


@dataclass(frozen=True)
class Epoch:
    number: int
    train: Score
    validation: Score | None


@dataclass(frozen=True)
class HeadEpoch(Epoch):
    head: Head


@dataclass(frozen=True)
class Trainer:
    classes: int
    settings: FitSettings
    seed: int
    device: str

    def fit(
        self,
        train: LabelledFeatures,
        validation: LabelledFeatures | None = None,
        on_epoch: Callable[[Epoch], object] = lambda epoch: None,
        start: Start | None = None,
    ) -> HeadEpoch:
        """The epoch with the lowest validation loss, or the last if validation can't tell."""
        from flowers.training.linear_model import batches, model_for_this_thread, steps_per_epoch

        start = start or fit_start(train, self.classes)
        epochs, peak = self.settings.epochs, self.settings.learning_rate
        steps = steps_per_epoch(train, self.settings.batch_size)
        validation = validation.loaded() if validation and len(validation.rows) else None
        is_choosing = validation is not None and len(validation.rows) >= FEWEST_TO_CHOOSE
        best: HeadEpoch | None = None

        def begin(index: int, _: object) -> None:
            model.optimizer.learning_rate = peak * (1 + math.cos(math.pi * index / epochs)) / 2

        def end(index: int, logs: dict[str, float]) -> None:
            nonlocal best
            learned = model.layer.head()
            head = Head(learned.kernel, learned.bias + start.boost)
            if not np.isfinite(head.bias).all():
                raise Diverged("The head diverged. Lower its learning_rate or weight_decay.")
            trained = Score(float(logs[train.task.figure]), float(logs["loss"]))
            scored = head.score(validation) if validation else None
            epoch = HeadEpoch(index + 1, trained, scored, head)
            on_epoch(epoch)
            is_worse = best is not None and _loss(epoch) > _loss(best)
            if not (is_choosing and is_worse):
                best = epoch

        hooks = load_keras().callbacks.LambdaCallback(on_epoch_begin=begin, on_epoch_end=end)
        with memory.explained(), on_device(self.device), one_blas_thread, np.errstate(all="ignore"):
            model = model_for_this_thread(
                train.task, train.matrix.shape[1], self.classes, self.device
            )
            model.restart(train, start, self.settings, self.seed)
            model.fit(
                batches(train, steps, self.seed),
                epochs=epochs,
                steps_per_epoch=steps,
                shuffle=False,
                callbacks=[hooks],
                verbose=0,
            )
        assert best is not None
        return best


def _loss(epoch: Epoch) -> float:
    return epoch.validation.loss if epoch.validation else math.inf
