"""The head: its closed-form start, and Keras's training from there."""

import numpy as np
import pytest
from helpers import prepare, settings
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from flowers.training import ridge
from flowers.training.head import LabelledFeatures
from flowers.training.tasks import SINGLE_LABEL
from flowers.training.trainer import Trainer


def clusters(sizes, width=64, signal=1.0, seed=0):
    """Float16 features around a centre for each class, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))
    centres = signal * rng.normal(size=(len(sizes), width))
    return np.float16(centres[labels] + rng.normal(size=(len(labels), width))), labels


def first(number, matrix, labels):
    return LabelledFeatures(SINGLE_LABEL, matrix, labels, np.arange(number))


@given(st.integers(0, 99), st.integers(3, 9))
def test_leave_one_out_equals_refitting_without_each_image(seed, images):
    rng = np.random.default_rng(seed)
    features, targets = rng.normal(size=(images, 5)), rng.normal(size=(images, 2))
    weights = rng.uniform(0.3, 3, images)
    penalty, scores = ridge._left_out(features @ features.T, targets, weights)[seed % 11]
    others = np.arange(images) != seed % images
    refitted = Ridge(penalty).fit(features[others], targets[others], weights[others])
    np.testing.assert_allclose(scores[~others], refitted.predict(features[~others]), atol=1e-6)


@pytest.mark.parametrize(
    ("useful", "chosen"), [(slice(-20, None), "final_pool"), (slice(200), "all_blocks")]
)
def test_the_features_that_tell_are_chosen(useful, chosen):
    matrix, labels = clusters([60, 60], width=220, signal=0)
    matrix[:, useful] += np.float16(0.6 * labels[:, None])
    start = ridge.fit_start(first(120, matrix, labels), 2, final_width=20)
    assert start.features == chosen
    assert start.head.kernel[:200].any() == (chosen == "all_blocks")


def test_noise_gets_a_strong_penalty_and_copies_cant_talk_it_down():
    clear = ridge.fit_start(first(100, *clusters([50, 50], width=500)), 2)
    matrix, labels = clusters([50, 50], width=500, signal=0)
    plain = ridge.fit_start(first(100, matrix, labels), 2)
    copies = np.tile(np.arange(100), 3)
    copied = ridge.fit_start(
        LabelledFeatures(SINGLE_LABEL, matrix[copies], labels[copies], np.arange(300), copies), 2
    )
    assert plain.penalty > 1 > clear.penalty and copied.penalty == plain.penalty


def test_held_out_rows_have_no_say():
    matrix, labels = clusters([40, 40])
    other = np.concatenate([matrix[:60], 100 * matrix[60:]])
    one, two = (ridge.fit_start(first(60, rows, labels), 2, 8).head for rows in (matrix, other))
    assert np.array_equal(one.kernel, two.kernel)


def test_shards_lose_nothing_and_none_lacks_a_rare_class(monkeypatch):
    matrix, labels = clusters([2000, 1900, 100], signal=0.3)
    train, rest = (
        first(3000, matrix, labels),
        LabelledFeatures(SINGLE_LABEL, matrix, labels, np.arange(3000, 4000)),
    )
    sharded = ridge.fit_start(train, 3).head.score(rest).value
    shards = ridge._shards(train.rows, train, 3)
    assert len(shards) == 3 and set(np.concatenate(shards)) == set(train.rows)
    assert all(np.bincount(labels[shard])[2] >= 30 for shard in shards)
    monkeypatch.setattr(ridge, "_SHARD_SIZES", (3000, 3000))
    assert sharded == pytest.approx(ridge.fit_start(train, 3).head.score(rest).value, abs=0.01)


def test_identical_features_and_single_images_give_finite_heads():
    for matrix in (np.ones((2, 16), np.float16), np.eye(2, 16, dtype=np.float16)):
        head = ridge.fit_start(first(2, matrix, np.int32([0, 2])), 3, 4).head
        assert np.isfinite(head.kernel).all() and np.isfinite(head.bias).all()


@pytest.mark.parametrize(
    "change",
    ["learning_rate=1e-3", "epochs=3", "batch_size=4", "dropout=0.6", "weight_decay=100"],
)
def test_every_setting_has_an_effect(change):
    matrix, labels = clusters([60, 60], signal=0.2)
    usual, changed = (
        Trainer(2, settings(*overrides).train, 0, "cpu").fit(first(120, matrix, labels)).head
        for overrides in ([], [f"train.{change}"])
    )
    assert np.abs(usual.logits(matrix) - changed.logits(matrix)).max() > 0.02


def test_more_photos_of_a_class_dont_lower_its_recall(shared, real_run):
    data = prepare(f"data.path={shared / 'flower_photos'}")
    used = np.sort(data.selection.rows("train", "validation", "test"))
    common, rare = (used[data.selection.labels[used] == label] for label in (1, 2))
    trainer, recalls = Trainer(5, settings().train, 0, "cpu"), []
    for number in (20, 320):
        train = data.augmented(np.concatenate([common[:number], rare[:20]]))
        head = trainer.fit(train, start=data.start_for(train)).head
        recalls.append([head.score(data.labelled(new[-100:])).value for new in (common, rare)])
    (before, _), (after, of_rare) = recalls
    assert after >= before > 0.9 and of_rare >= 0.8
