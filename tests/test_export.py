import json
import re
import shutil
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, ROOT, process, put, source, train
from PIL import Image

from flowers import FlowersError
from flowers.model.export import export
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
    return train(
        photos, "model=dinov2", "model.size=112", *tune, output=tmp_path_factory.mktemp("dinov2")
    )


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
    ("trained", "kind", "flags"),
    [("run", kind, ()) for kind in FORMATS]
    + [
        (trained, kind, ("--int8",))
        for trained in ("run", "inception", "tuned_dinov2")
        for kind in ("tflite", "onnx")
    ],
)
def test_each_export_works_with_its_documented_snippet(
    kind, trained, flags, request, photos, cli, capfd
):
    run = request.getfixturevalue(trained)
    output = cli("export", run.folder, "--to", kind, "--output", OUTPUTS[kind], *flags)
    assert "On 3 held-out images" in output.out and "agreement is 100.0%" in output.out
    size = Path(OUTPUTS[kind]).stat().st_size
    if flags:
        assert size < min(
            (run.folder / "model.keras").stat().st_size / 3, 6e6 if trained == "run" else 3e7
        )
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


def test_an_export_that_loses_on_held_out_images_isnt_kept(run, photos):
    def wrong_on_photos(path):
        def classify(images):
            found = run.model(images).numpy()
            return np.roll(found, 1) if images.shape[1:3] == (224, 224) else found

        return classify

    with pytest.MonkeyPatch.context() as patch, pytest.raises(FlowersError, match="12 held-out"):
        patch.setitem(FORMATS, "keras", replace(FORMATS["keras"], open=wrong_on_photos))
        export(
            run.classifier, "keras", Path("m.keras"), held_out=lambda _: source(photos).samples[::3]
        )
    assert not list(Path().iterdir())


def test_the_onnx_export_answers_in_a_browser_as_the_manual_shows(run, photos, browser):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    manual = (ROOT / "docs/browser.md").read_text()
    package = re.search(r"npm install ([^`]+)", manual)[1]
    packed = process("npm", "pack", "--silent", package, npm_config_update_notifier="false")
    shutil.unpack_archive(packed.stdout.strip(), "node_modules", filter="data")
    Path("node_modules/package").rename("node_modules/onnxruntime-web")
    put("index.html", re.search(r"```html\n(.*?)```", manual, re.S)[1])
    run.export("onnx", "model.onnx", int8=True)

    handler = partial(SimpleHTTPRequestHandler, directory=Path.cwd())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.set_input_files("input", photos / "tulips/0.jpg")
        label, confidence = page.locator("output", has_text="%").inner_text().split()
        server.shutdown()
    (expected,) = run.predict(photos / "tulips/0.jpg")
    assert label == expected.predicted
    assert float(confidence[:-1]) / 100 == pytest.approx(expected.confidence, abs=0.03)


def test_force_spares_a_folder_of_other_things(run, cli):
    put("mine/notes.txt", "mine")
    cli("export", run.folder, "--to", "savedmodel", "--output", "mine", "--force", fails=True)
    assert Path("mine/notes.txt").exists()
