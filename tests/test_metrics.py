import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as reference

from flowers.training.tasks import SINGLE_LABEL


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 999), st.integers(2, 12), st.integers(1, 200))
def test_metrics_match_scikit_learn(seed, classes, images):
    rng, ids = np.random.default_rng(seed), list(range(classes))
    labels = rng.integers(0, classes, images)
    probabilities = SINGLE_LABEL.probabilities(
        rng.normal(size=(images, classes)) + np.eye(classes)[labels]
    )
    predicted, found = (
        probabilities.argmax(axis=1),
        SINGLE_LABEL.measure(probabilities, labels, list(map(str, ids))),
    )

    assert found["accuracy"] == pytest.approx(reference.accuracy_score(labels, predicted))
    assert found["balanced_accuracy"] == pytest.approx(
        reference.balanced_accuracy_score(labels, predicted)
    )
    assert found["loss"] == pytest.approx(reference.log_loss(labels, probabilities, labels=ids))
    assert found["macro_f1"] == pytest.approx(
        reference.f1_score(labels, predicted, average="macro")
    )
    assert found["baseline_accuracy"] == max(np.mean(labels == guess) for guess in ids)
    by_class = reference.precision_recall_fscore_support(
        labels, predicted, labels=ids, zero_division=0
    )
    np.testing.assert_allclose(
        [list(one.values()) for one in found["by_class"].values()], np.transpose(by_class)
    )
    assert np.array_equal(
        SINGLE_LABEL.confusion(probabilities, labels),
        reference.confusion_matrix(labels, predicted, labels=ids),
    )
    interval = binomtest(int((predicted == labels).sum()), images).proportion_ci(method="wilson")
    assert found["interval"] == pytest.approx(list(interval), abs=1e-6)
    assert ("top_5_accuracy" in found) == (classes >= 10)
    if classes >= 6:
        assert found["top_3_accuracy"] == pytest.approx(
            reference.top_k_accuracy_score(labels, probabilities, k=3, labels=ids)
        )


def fit_temperature(logits, labels):
    return SINGLE_LABEL.calibrate(logits, labels).temperature


@pytest.mark.parametrize("temperature", [0.5, 1, 2.5])
def test_calibration_recovers_the_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.08)


def test_a_few_right_answers_dont_make_certainty_and_wrong_ones_stay_in_bounds():
    logits, labels = 3.0 * np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4)
    assert SINGLE_LABEL.probabilities(
        logits / fit_temperature(logits, labels)
    ).max() == pytest.approx(0.9, abs=0.01)
    assert fit_temperature(logits, 1 - labels) == pytest.approx(4, rel=1e-3)
