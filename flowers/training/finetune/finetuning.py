"""From a trained head: tune the top blocks, fit a new head to them, and keep the better model."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, field, fields, replace
from itertools import chain, islice, takewhile

import numpy as np

from flowers.data.samples import TEST, TRAIN, VALIDATION
from flowers.engines.choosing import choose_engine
from flowers.engines.engine import Engine
from flowers.errors import Diverged
from flowers.features.cache import FeatureCache
from flowers.features.extraction import extract_again
from flowers.settings import Settings
from flowers.system import console
from flowers.training.experiment import Experiment, Fitted
from flowers.training.finetune.checkpoint import Checkpoint
from flowers.training.finetune.tuner import Tuner
from flowers.training.head import LabelledFeatures
from flowers.training.prepared import Prepared
from flowers.training.tasks import Score
from flowers.training.trainer import Epoch

_DIVERGED = "Fine-tuning diverged, and stops here. Lower train.learning_rate."
_STEPS_TIMED = 4
_MOST_LOSS_OVER_A_GUESS = 10
_FORWARD_COST = 0.5
"""What scoring or extracting an image costs, roughly, as a share of training on one."""


@dataclass
class _Progress:
    """As the checkpoint keeps it. The scores are (figure, loss), one for each finished epoch."""

    train: list[np.ndarray] = field(default_factory=list)
    validation: list[np.ndarray] = field(default_factory=list)
    state: list[np.ndarray] = field(default_factory=list)

    def scores(self, epoch: int) -> tuple[Score, Score | None]:
        validation = Score(*self.validation[epoch - 1].tolist()) if self.validation else None
        return Score(*self.train[epoch - 1].tolist()), validation


def finetune(
    data: Prepared,
    start: Fitted,
    settings: Settings,
    checkpoint: Checkpoint,
    on_epoch: Callable[[Epoch], object],
) -> Fitted:
    """The tuned model, or `start` if tuning diverges or does no better on validation."""
    engine = data.engine
    if settings.cluster:  # All of this runs on one machine.
        engine = choose_engine(engine.backbone, settings.model.precision, settings.device)
    tuner = Tuner(data, engine, start.uncalibrated_head, settings)
    console.say(
        f"Fine-tuning the top {console.count(tuner.blocks, 'block')} in {tuner.policy}. "
        f"If it stops: {checkpoint.how_to_resume()}"
    )
    if not len(data.clean_rows(VALIDATION)):
        console.warn("There are no validation images, so the tuned model is kept, however it does.")
    before = _score(data, start, VALIDATION)
    epochs_shown = settings.train.of_head.epochs  # The curves go on from those of the first head.
    saved = checkpoint.load(tuner.setup)
    progress = _Progress(*(saved.get(part.name, []) for part in fields(_Progress)))
    for number in _epochs(tuner, progress, checkpoint, data, settings.train.epochs):
        on_epoch(Epoch(epochs_shown + number, *progress.scores(number)))
    epochs_shown += len(progress.train)

    tuned = None
    if progress.train:
        tuner.restore_state(progress.state)  # An epoch that diverged has moved on from it.
        tuned_engine = choose_engine(tuner.backbone(), settings.model.precision, engine.device)
        tuned = _with_new_head(data, tuned_engine, start, settings, on_epoch, epochs_shown)
    if tuned and before and not _is_better(data, tuned, before):
        tuned = None
    summary = {
        "blocks": tuner.blocks,
        "precision": tuner.policy,
        "epochs": len(progress.train),
        "kept_epoch": len(progress.train) if tuned else 0,
        f"validation_{data.task.figure}_before": before.value if before else None,
    }
    return replace(tuned or start, finetuning=summary)


def with_test_score_before(data: Prepared, kept: Fitted, start: Fitted) -> Fitted:
    """Only to tell whether fine-tuning helped. The model has been chosen by now."""
    before = _score(data, start, TEST)
    figure = {f"test_{data.task.figure}_before": before.value if before else None}
    return replace(kept, finetuning={**(kept.finetuning or {}), **figure})


def _with_new_head(
    data: Prepared,
    engine: Engine,
    start: Fitted,
    settings: Settings,
    on_epoch: Callable[[Epoch], object],
    epochs_shown: int,
) -> Fitted | None:
    """Fit a head to the tuned backbone's features, at full size and from the engine that predicts.

    None if that diverges.
    """
    tuned = replace(data, engine=engine, features=extract_again(data.features.entries, engine))
    FeatureCache(engine).clear()  # No later run has this backbone.
    try:
        fitted = Experiment(tuned, settings).fit(
            lambda epoch: on_epoch(replace(epoch, number=epochs_shown + epoch.number)),
            before_tuning=start,
        )
    except Diverged:
        console.warn(_DIVERGED)
        return None
    return replace(fitted, epoch=epochs_shown + fitted.epoch)


def _is_better(data: Prepared, tuned: Fitted, before: Score) -> bool:
    after = _score(data, tuned, VALIDATION)
    assert after is not None
    is_better = after.rank > before.rank
    console.say(
        f"On validation: {before.value:.1%} before fine-tuning and {after.value:.1%} after. "
        f"Keeping the model from {'after' if is_better else 'before'}."
    )
    return is_better


def _score(data: Prepared, fitted: Fitted, split: str) -> Score | None:
    rows = data.clean_rows(split)
    if not len(rows):
        return None
    return fitted.head.score(
        LabelledFeatures(data.task, fitted.matrix, data.selection.labels, rows)
    )


def _epochs(
    tuner: Tuner, progress: _Progress, checkpoint: Checkpoint, data: Prepared, epochs: int
) -> Iterator[int]:
    """The number of each epoch once it is saved, those of an earlier attempt first."""
    done = len(progress.train)
    if done:
        console.say(f"Going on with {done} of {epochs} epochs done.")
        tuner.restore_state(progress.state)
    yield from range(1, done + 1)
    for number in range(done + 1, epochs + 1):
        steps = tuner.train(number)
        if number == done + 1:
            steps = _timed(steps, tuner.steps * _work_in_epochs(data, epochs - done))
        bar = console.progress(f"Epoch {number}", steps, total=tuner.steps, unit=" steps")
        scores = list(takewhile(lambda score: math.isfinite(score.loss), bar))
        are_weights_finite = all(np.isfinite(weight).all() for weight in tuner.weights())
        if len(scores) < tuner.steps or not are_weights_finite or _is_wild(data, scores):
            console.warn(_DIVERGED)
            return
        progress.train.append(np.mean([astuple(score) for score in scores], axis=0))
        if validation := tuner.validate():
            progress.validation.append(np.array(astuple(validation)))
        progress.state = tuner.state()
        checkpoint.save(vars(progress), tuner.setup)
        yield number


def _is_wild(data: Prepared, scores: list[Score]) -> bool:
    """A new head can hide such damage from a few validation images."""
    labels = data.selection.labels[data.selection.rows(TRAIN)[:1]]
    guess = data.task.probabilities(np.zeros((1, len(data.selection.classes))))
    most = _MOST_LOSS_OVER_A_GUESS * data.task.score(guess, labels).loss
    return bool(np.mean([score.loss for score in scores]) > most)


def _work_in_epochs(data: Prepared, epochs: int) -> float:
    """The work that is left, validation and the new features included, in epochs of training."""
    counts = data.selection.counts()
    forward = epochs * counts[VALIDATION] + len(data.features.entries)
    return epochs + _FORWARD_COST * forward / counts[TRAIN]


def _timed(steps: Iterator[Score], total: float) -> Iterator[Score]:
    """Says how long so many steps will take, from a few after the first, which compiles."""
    yield next(steps)
    began = time.monotonic()
    if timed := list(islice(steps, _STEPS_TIMED)):
        minutes = round((time.monotonic() - began) / len(timed) * total / 60)
        console.say(f"Expected time: {_in_words(minutes)}.")
    yield from chain(timed, steps)


def _in_words(minutes: int) -> str:
    if minutes == 0:
        return "under a minute"
    if minutes < 120:
        return f"about {console.count(minutes, 'minute')}"
    return f"about {minutes / 60:.1f} hours"
