"""A `Run`, as it is used from Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, noise, put, source, train

import flowers
from flowers.data.images.decode import decode
from flowers.features import lookup


def test_it_evaluates_as_the_command_does_and_shows_its_scores(run, photos, cli):
    assert run.evaluate(photos) == json.loads(cli("evaluate", run.folder, photos, "--json").out)
    table = put("table.csv", f"path,kind,label\n{photos}/roses/0.jpg,roses,x")
    assert run.evaluate(table, label_key="kind")["accuracy"] == 1
    figure = f"{run.metrics[run.metrics['headline']]['accuracy']:.1%}"
    assert figure in repr(run) and f"<td>{figure}</td>" in run._repr_html_()
    Path("<b>").symlink_to(run.folder)
    assert "<b>" not in flowers.load("<b>")._repr_html_()


def test_cached_features_serve_predict_and_embed_in_order(run, photos, monkeypatch):
    paths = sorted(photos.glob("*/*.jpg"))
    mixed, computed, compute = [*paths[:3], noise(7), *paths[3:] * 2], [], lookup.compute
    monkeypatch.setattr(
        lookup,
        "compute",
        lambda samples, engine: computed.extend(samples) or compute(samples, engine),
    )
    features = run.embed(mixed)
    assert (features.shape, features.dtype) == ((70, run.metrics["backbone"]["width"]), np.float32)
    assert [one.predicted for one in run.predict(paths)] == [path.parent.name for path in paths]
    assert [sample.name for sample in computed] == ["images#3"]
    expected = run.model.get_layer("backbone")(np.float32([decode(paths[-1].read_bytes(), 224)]))
    np.testing.assert_allclose(features[-1:], expected, rtol=0.01, atol=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.export("keras", "m.keras", int8=True), "int8=True goes only"),
        (lambda run: run.export("coreml", "m"), "^to must be one of"),
        (lambda run: run.predict(noise(0), value_range=(1, 0)), "^value_range must be"),
        (lambda run: run.predict(noise(0), min_confidence=2), "^min_confidence must be"),
        (lambda run: run.evaluate("x", labelkey="a"), "Did you mean label_key"),
        (lambda run: run.embed([noise(0), b"text"]), "Can't embed images#1"),
        (lambda run: run.predict("data.labels.txt"), r"data\.labels\.txt"),
        (lambda run: train("x", output=run.folder), "leave output out"),
    ],
)
def test_messages_name_the_python_argument(run, call, message):
    with pytest.raises(flowers.FlowersError, match=message):
        call(run)


def test_a_few_steps_of_fit_spare_the_model_and_leave_the_run_alone(run, photos):
    own, samples = flowers.load(run.folder), source(photos).samples
    images = np.float32([decode(sample.content(), 224) for sample in samples])
    labels = np.array([CLASSES.index(sample.label) for sample in samples])
    assert [weight.shape[-1] for weight in own.model.trainable_weights] == [3, 3]
    own.model.compile("adam", "sparse_categorical_crossentropy")
    own.model.fit(images[:32], labels[:32], batch_size=8, verbose=0)
    assert np.mean(np.argmax(own.model(images), axis=1) == labels) > 0.9
    assert own.export("keras", "m.keras").check.difference < 0.25
    with pytest.raises(flowers.FlowersError, match="add force=True"):
        own.export("keras", "m.keras")


def test_held_out_images_are_found_from_any_folder_unless_they_changed(photos, monkeypatch):
    data = shutil.copytree(photos, Path("own")).absolute()
    run = flowers.load(train("own", "split.folds=0", output="run").folder.absolute())
    monkeypatch.chdir(photos)
    first, *others = (sample.name for sample in run.held_out_samples(9))
    put(data / first, "changed")
    assert len(others) == 2 and [sample.name for sample in run.held_out_samples(9)] == others
    shutil.rmtree(data)
    assert run.held_out_samples(9) == []
