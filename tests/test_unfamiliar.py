"""Pictures that are none of the classes, and answering only when sure."""

import numpy as np
import pytest
from helpers import noise, rows
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flowers.model import head_model
from flowers.training.familiarity_fit import fit_familiarity
from flowers.training.head import Head, LabelledFeatures
from flowers.training.tasks import MULTI_LABEL, SINGLE_LABEL
from flowers.training.tasks.answering import answering

NOTHING = [np.full((60, 60, 3), level, np.uint8) for level in (0, 128, 255)] + [
    noise(0, (200, 200, 3))
]


def test_blank_and_noise_pictures_flatten_in_the_run_and_in_keras(run, photos):
    assert max(one.confidence for one in run.predict(NOTHING)) < 0.5
    assert np.max(run.model(np.float32(NOTHING[:3]))) < 0.5
    assert (
        np.median([float(row["confidence"]) for row in rows(run.folder / "predictions.csv")]) > 0.8
    )


def test_few_unrelated_photos_get_a_confident_answer(real_run, shared):
    paths = [*sorted(shared.glob("birds/*/*"))[::45], *sorted(shared.glob("trash/*/*"))[::45]]
    pictures = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    assert np.mean([one.confidence > 0.7 for one in real_run.predict(pictures + NOTHING)]) <= 0.05
    assert real_run.metrics["test"]["calibration_error"] < 0.06


@given(st.integers(0, 999), st.integers(1, 60), st.integers(2, 40), st.booleans())
def test_flattening_never_changes_the_likeliest_class(seed, images, width, are_alike):
    rng = np.random.default_rng(seed)
    matrix = np.float16(rng.normal(size=(images, width)) * (not are_alike))
    train = LabelledFeatures(SINGLE_LABEL, matrix, np.arange(images) % 3, np.arange(images))
    plain = Head(np.float32(rng.normal(size=(width, 3))), np.float32([0, 0.5, 1]))
    head = Head(plain.kernel, plain.bias, fit_familiarity(train, 3, width))
    others = np.float32(rng.normal(size=(20, width)) * rng.choice([0, 1, 100], (20, 1)))
    assert np.isfinite(head.logits(others)).all()
    assert np.array_equal(head.logits(others).argmax(axis=1), plain.logits(others).argmax(axis=1))


def test_several_labels_flatten_to_their_base_rates_in_numpy_and_in_keras():
    rng = np.random.default_rng(0)
    labels = np.uint8(rng.random((300, 2)) < [0.1, 0.6])
    matrix = np.float32(5 * rng.normal(size=64) + labels @ rng.normal(size=(2, 64)))
    matrix += rng.normal(size=matrix.shape)
    familiarity = fit_familiarity(
        LabelledFeatures(MULTI_LABEL, matrix, labels, np.arange(300)), 2, 48
    )
    head = Head(np.float32(rng.normal(size=(64, 2)) / 10), np.zeros(2, np.float32), familiarity)
    features = np.float32(np.linspace(matrix[0], -matrix[0], 200))
    found = MULTI_LABEL.probabilities(head.logits(features))
    assert found[-1] == pytest.approx(labels.mean(axis=0), abs=0.02)
    in_keras = head_model.build(MULTI_LABEL, head, "head")(features)
    np.testing.assert_allclose(in_keras, found, atol=2e-3)


@given(st.integers(0, 999), st.integers(1, 700), st.sampled_from([1, 6]))
def test_each_threshold_gives_the_precision_that_it_states(seed, images, decimals):
    rng = np.random.default_rng(seed)
    confidence = (1 - rng.random(images) ** 8).round(decimals)
    is_right = rng.random(images) < confidence
    found = answering(confidence, is_right)
    assert found["curve"][-1]["answered"] == 1
    for point in [*found["curve"], *filter(None, found["for_precision"].values())]:
        answered = confidence >= point["min_confidence"]
        assert (point["answered"], point["precision"]) == pytest.approx(
            (answered.mean(), is_right[answered].mean())
        )
    for wanted, fewest in (("0.95", 60), ("0.99", 300)):
        if point := found["for_precision"][wanted]:
            assert (
                point["precision"] >= float(wanted) and round(point["answered"] * images) >= fewest
            )


def test_below_a_confidence_nothing_is_predicted(run, photos, cli):
    Image.fromarray(NOTHING[0]).save("blank.png")
    sure = max(run.predict(photos / "roses"), key=lambda one: one.confidence).sample
    inputs = (run.folder, "blank.png", photos / "roses" / sure)
    found = rows(cli("predict", *inputs, "--min-confidence", 0.7).out)
    assert [row["predicted"] for row in found] == ["", "roses"] and found[0]["confidence"]
    assert run.predict("blank.png", min_confidence=0.7)[0].predicted is None
    assert "from 0 to 1" in cli("predict", *inputs, "--min-confidence", 70, fails=True).err
