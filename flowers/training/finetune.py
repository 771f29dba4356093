"""From a trained head: tune the top blocks, fit a new head to them, and keep the better model."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, field, replace
from itertools import chain, islice, takewhile

import numpy as np

from flowers import console
from flowers.data.samples import TRAIN, VALIDATION
from flowers.errors import Diverged
from flowers.features.cache import FeatureCache
from flowers.features.devices import choose_engine
from flowers.features.extract import extract_again
from flowers.settings import Settings
from flowers.training.bottleneck import Epoch
from flowers.training.checkpoint import Checkpoint
from flowers.training.experiment import Experiment, Fitted
from flowers.training.head import Examples, Score
from flowers.training.prepared import Prepared
from flowers.training.tuner import Tuner

_DIVERGED = "Fine-tuning diverged, and stops here. Lower train.learning_rate."
_STEPS_TIMED = 4
_FORWARD_COST = 0.5
"""What scoring or extracting an image costs, roughly, as a share of training on one."""


@dataclass
class _Progress:
    """As the checkpoint keeps it. The scores are (accuracy, loss), one for each finished epoch."""

    train: list[np.ndarray] = field(default_factory=list)
    validation: list[np.ndarray] = field(default_factory=list)
    best_weights: list[np.ndarray] = field(default_factory=list)
    state: list[np.ndarray] = field(default_factory=list)

    def scores(self, epoch: int) -> tuple[Score, Score | None]:
        validation = Score(*self.validation[epoch - 1].tolist()) if self.validation else None
        return Score(*self.train[epoch - 1].tolist()), validation

    def best_epoch(self) -> int:
        """With nothing to judge by, the last."""
        ranks = [Score(*pair).rank for pair in self.validation]
        return ranks.index(max(ranks)) + 1 if ranks else len(self.train)


def finetune(
    data: Prepared,
    start: Fitted,
    settings: Settings,
    checkpoint: Checkpoint,
    on_epoch: Callable[[Epoch], object],
) -> Fitted:
    engine = data.engine
    if settings.cluster:  # All of this runs on one machine.
        engine = choose_engine(engine.backbone, settings.model.precision, settings.device)
    tuner = Tuner(data, engine, start.head.scaled(start.temperature), settings)
    console.say(
        f"Fine-tuning the top {console.count(tuner.blocks, 'block')} in {tuner.policy}. "
        f"If it stops: {checkpoint.how_to_resume()}"
    )
    before, done = _validation(data, start), settings.train.of_head.epochs
    if before is None:
        console.warn("There are no validation images, so the last epoch is kept, however it does.")
    progress = _Progress(**checkpoint.load(tuner.arithmetic))
    for number in _epochs(tuner, progress, checkpoint, data, settings.train.epochs):
        on_epoch(Epoch(done + number, *progress.scores(number)))
    done += len(progress.train)

    def refit() -> Fitted | None:
        """At full size, and on the engine that predictions use."""
        tuner.restore(progress.best_weights)
        own = choose_engine(tuner.backbone(), settings.model.precision, engine.device)
        tuned = replace(data, engine=own, features=extract_again(data.features.entries, own))
        fitted: Fitted | None
        try:
            fitted = Experiment(tuned, settings).fit(
                lambda epoch: on_epoch(replace(epoch, number=done + epoch.number)),
                # Folds of the training images would flatter a backbone that has learned them.
                fallback_temperature=start.temperature,
            )
            fitted = replace(fitted, epoch=done + fitted.epoch)
        except Diverged:
            console.warn(_DIVERGED)
            fitted = None
        FeatureCache(own).clear()  # No later run has this backbone.
        return fitted

    best = (refit() if progress.train else None) or start
    if before and best is not start and (after := _validation(data, best)):
        best = best if after.rank > before.rank else start
        console.say(
            f"On validation: {before.accuracy:.1%} before fine-tuning and {after.accuracy:.1%} "
            f"after. Keeping the model from {'before' if best is start else 'after'}."
        )
    summary: dict[str, object] = {
        "blocks": tuner.blocks,
        "precision": tuner.policy,
        "epochs": len(progress.train),
        "kept_epoch": 0 if best is start else progress.best_epoch(),
        "validation_accuracy_before": before and before.accuracy,
    }
    return replace(best, finetuning=summary)


def _validation(data: Prepared, fitted: Fitted) -> Score | None:
    rows = data.clean_rows(VALIDATION)
    examples = Examples(fitted.matrix, data.selection.labels, rows)
    return fitted.head.score(examples) if len(rows) else None


def _epochs(
    tuner: Tuner, progress: _Progress, checkpoint: Checkpoint, data: Prepared, epochs: int
) -> Iterator[int]:
    """The number of each epoch once it is saved, those of an earlier attempt first."""
    done = len(progress.train)
    if done:
        console.say(f"Going on with {done} of {epochs} epochs done.")
        tuner.restore(progress.state)
    yield from range(1, done + 1)
    for number in range(done + 1, epochs + 1):
        steps = tuner.train(number)
        if number == done + 1:
            steps = _timed(steps, tuner.steps * _work_in_epochs(data, epochs - done))
        bar = console.progress(f"Epoch {number}", steps, total=tuner.steps, unit=" steps")
        scores = [astuple(score) for score in takewhile(lambda one: math.isfinite(one.loss), bar)]
        if len(scores) < tuner.steps or not all(np.isfinite(one).all() for one in tuner.weights()):
            console.warn(_DIVERGED)
            return
        progress.train.append(np.mean(scores, axis=0))
        if validation := tuner.validate():
            progress.validation.append(np.array(astuple(validation)))
        progress.state = tuner.state()
        if progress.best_epoch() == number:
            progress.best_weights = tuner.weights()
        checkpoint.save(vars(progress), tuner.arithmetic)
        yield number


def _work_in_epochs(data: Prepared, epochs: int) -> float:
    """With validation and the new features."""
    counts = data.selection.counts()
    forward = epochs * counts[VALIDATION] + len(data.features.entries)
    return epochs + _FORWARD_COST * forward / counts[TRAIN]


def _timed(steps: Iterator[Score], total: float) -> Iterator[Score]:
    """Says how long so many steps will take, from a few after the first, which compiles."""
    yield next(steps)
    began = time.monotonic()
    if timed := list(islice(steps, _STEPS_TIMED)):
        minutes = round((time.monotonic() - began) / len(timed) * total / 60)
        span = console.count(minutes, "minute") if minutes < 120 else f"{minutes / 60:.1f} hours"
        console.say(f"Expected time: {'about ' + span if minutes else 'under a minute'}.")
    yield from chain(timed, steps)
