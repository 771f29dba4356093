import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, ROOT, process, put, train
from PIL import Image

from flowers.model.formats import FORMATS

OUTPUTS = {
    "keras": "model.keras",
    "savedmodel": "model",
    "tflite": "model.tflite",
    "onnx": "model.onnx",
}


@pytest.fixture(scope="module")
def tuned_dinov2(photos, tmp_path_factory):
    tune = ("train=finetune", "train.blocks=1", "train.epochs=1", "split.validation=0")
    return train(photos, "model=dinov2", *tune, output=tmp_path_factory.mktemp("dinov2"))


@pytest.fixture(scope="module")
def inception(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inception")
    return train(photos, "model=inception_v3", "split.folds=0", output=folder)


def test_a_fine_tuned_dinov2_predicts_as_its_keras_model_does(tuned_dinov2, photos):
    assert tuned_dinov2.metrics["finetune"]["kept_epoch"] == 1
    photo = np.asarray(Image.open(photos / "roses/0.jpg"))
    (prediction,) = tuned_dinov2.predict(photo)
    assert prediction.predicted == "roses"
    assert prediction.confidence == pytest.approx(np.max(tuned_dinov2.model(photo[None])), abs=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("trained", "kind"),
    [("run", kind) for kind in FORMATS]
    + [(other, kind) for other in ("inception", "tuned_dinov2") for kind in ("tflite", "onnx")],
)
def test_each_export_works_with_its_documented_snippet(kind, trained, request, photos, cli, capfd):
    run = request.getfixturevalue(trained)
    output = cli("export", run.folder, "--to", kind, "--output", OUTPUTS[kind])
    assert output.err == f"Exporting to {kind}.\n"
    assert Path("model.labels.txt").read_text().splitlines() == CLASSES
    page = (ROOT / "docs/export.md").read_text()
    start, snippet = (
        re.search(rf"## {title}\n.*?```python\n(.*?)```", page, re.S | re.I)[1]
        for title in ("Using an export", kind)
    )
    put("photo.jpg", (photos / "roses/0.jpg").read_bytes())
    exec(start + snippet, {})
    assert capfd.readouterr().out.split() == ["roses"]
    assert (
        "--force"
        in cli("export", run.folder, "--to", kind, "--output", OUTPUTS[kind], fails=True).err
    )


def test_plain_keras_of_the_oldest_allowed_version_opens_each_model(
    run, inception, tuned_dinov2, photos
):
    process(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        "old",
        "keras==3.12.0",
    )
    runs = [run, inception, tuned_dinov2]
    script = """
import sys
sys.modules["flowers"] = None
import keras, numpy, PIL.Image
assert keras.__version__ == "3.12.0"
photo = numpy.array(PIL.Image.open(sys.argv[1]), "float32")[None]
print([numpy.array(keras.saving.load_model(path)(photo))[0].tolist() for path in sys.argv[2:]])
"""
    photo, models = photos / "roses/0.jpg", [one.folder / "model.keras" for one in runs]
    plain = json.loads(
        process(sys.executable, "-c", script, photo, *models, PYTHONPATH="old").stdout
    )
    own = [[one.predict(photo)[0].probabilities[name] for name in CLASSES] for one in runs]
    np.testing.assert_allclose(plain, own, atol=0.02)


def test_an_export_that_disagrees_isnt_kept(run, cli, monkeypatch):
    unscaled = replace(
        FORMATS["keras"], open=lambda path: lambda images: run.model(images / 255).numpy()
    )
    monkeypatch.setitem(FORMATS, "keras", unscaled)
    assert (
        "disagrees"
        in cli("export", run.folder, "--to", "keras", "--output", "m.keras", fails=True).err
    )
    assert not list(Path().iterdir())


def test_force_spares_a_folder_of_other_things(run, cli):
    put("mine/notes.txt", "mine")
    cli("export", run.folder, "--to", "savedmodel", "--output", "mine", "--force", fails=True)
    assert Path("mine/notes.txt").exists()
