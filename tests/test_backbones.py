"""The contract of a backbone. Every family of built-in models must pass it."""

import sys

import numpy as np
import pytest
from golden import make
from helpers import ROOT, cosines, noise, process, put, settings, source
from PIL import Image, ImageDraw
from safetensors.numpy import load_file, save_file

from flowers import FlowersError
from flowers.backbones import ARCHITECTURES, open_backbone, weights
from flowers.backbones.cut import Cut
from flowers.data.images.decode import decode
from flowers.engines import keras_engine
from flowers.engines.choosing import cpu_engine

MODELS = sorted(set(ARCHITECTURES) - {"dinov2_base"})  # That has the code of the small one.


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def backbone(name):
    return open_backbone(settings(f"model={name}").model)


@pytest.fixture(scope="module")
def model(backbone):
    return backbone.build()


@pytest.fixture(scope="module")
def pictures(photos, backbone):
    sketch = Image.new("RGB", (299, 299), "white")
    ImageDraw.Draw(sketch).text((10, 90), "Line art\n0123", "black", font_size=60)
    drawn = [sample.content() for sample in source(photos).samples[::18]]
    faint = 100 + noise(0, (14, 14, 1)) // 6
    contents = [*drawn, np.asarray(sketch), faint, noise(1, (299, 299, 3))]
    return [decode(content, backbone.identity.size) for content in contents]


@pytest.mark.parametrize("features", ["final_pool", "all_blocks"])
def test_the_last_features_match_the_reference_library(name, features):
    backbone = open_backbone(settings(f"model={name}", f"model.features={features}").model)
    golden, identity = np.load(make.path(name)), backbone.identity
    (found,) = np.asarray(backbone.build()(np.float32([make.picture(identity.size)])))
    assert found.shape == (identity.width,)
    assert np.linalg.norm(found[-len(golden) :] - golden) < 1e-4 * np.linalg.norm(golden)


def test_dinov2_base_matches_the_reference_library():
    assert {path.stem for path in ROOT.glob("conf/model/*.yaml")} == {*ARCHITECTURES, "keras"}
    model = open_backbone(settings("model=dinov2_base").model).build()
    golden = np.load(make.path("dinov2_base"))
    (found,) = np.asarray(model(np.float32([make.picture(224)])))
    assert np.linalg.norm(found[-len(golden) :] - golden) < 1e-4 * np.linalg.norm(golden)


def test_it_has_only_keras_layers_and_none_keeps_statistics(backbone, model, pictures):
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    assert model.count_params() == pytest.approx(backbone.parameters, rel=0.001)
    assert not any("." in layer.name for layer in model.layers)  # PyTorch refuses them.
    before, batch = model.get_weights(), np.float32(pictures[:2])
    np.testing.assert_allclose(model(batch, training=True)[0], model(batch[:1])[0], atol=1e-4)
    assert all(map(np.array_equal, before, model.get_weights()))


def test_its_two_parts_make_the_whole_at_any_block(name):
    architecture = ARCHITECTURES[name]
    model = open_backbone(
        settings(f"model={name}", f"model.size={architecture.tuning_size}").model
    ).build()
    cuts = [Cut(model, last_frozen) for last_frozen in architecture.block_inputs]
    sizes = [sum(layer.count_params() for layer in cut.upper_layers) for cut in cuts]
    assert sizes == sorted(set(sizes), reverse=True)
    assert set(cuts[0].upper_layers) >= {one for one in model.layers if one.trainable_weights}
    image = np.float32([make.picture(architecture.tuning_size)])
    upper = cuts[-3].fed_by_lower(cuts[-3].upper())
    np.testing.assert_allclose(upper(cuts[-3].lower()(image)), model(image), atol=1e-4)


@pytest.mark.parametrize(
    ("make_engine", "least"),
    [
        (lambda backbone: cpu_engine(backbone, "auto"), 0.99),
        (lambda backbone: cpu_engine(backbone, "float32"), 0.99999),
        (lambda backbone: keras_engine.keras_engine(backbone, "auto", "gpu", "the CPU"), 0.999),
    ],
    ids=["int8", "float32", "gpu code"],
)
def test_engines_agree_with_float32_whatever_the_batch(
    backbone, model, pictures, make_engine, least, monkeypatch
):
    if least == 0.99 and not backbone.is_translated:
        pytest.skip("it doesn't run in int8")
    monkeypatch.setitem(keras_engine._BATCH_SIZES, "gpu", len(pictures))
    engine = make_engine(backbone)
    if backbone.is_translated and least < 0.99999:
        assert engine.precision != "float32"  # It passed its own check.
    network = engine.start(1)
    features = network(pictures)
    assert cosines(features, model(np.float32(pictures))).min() > least
    assert np.array_equal(network(pictures[2:3])[0], features[2])


def test_int8_holds_on_real_photos_and_x_rays(shared, name, backbone, model):
    network, size = cpu_engine(backbone, "auto").start(1), backbone.identity.size
    bounds = (0.997, 0.99) if name == "inception_v3" else (0.99, 0.98)
    for path, least in zip(("flower_photos", "npy/pneumoniamnist.npz"), bounds, strict=True):
        images = [decode(sample.content(), size) for sample in source(shared / path).samples[::300]]
        assert cosines(network(images), model(np.float32(images))).min() > least


def test_wrong_weights_are_refused(name):
    stored = load_file(weights.locate(ARCHITECTURES[name].weights, None)[0])
    save_file(dict.fromkeys(stored, np.zeros(3, np.float32)), "shape.safetensors")
    save_file({"other": np.zeros(3)}, "other.safetensors")
    put("text.safetensors", "not weights")
    for file, error in (
        ("shape", "has shape"),
        ("other", "has no tensor"),
        ("text", "isn't a safetensors"),
        ("no", "no file"),
    ):
        chosen = settings(f"model={name}", f"model.weights={file}.safetensors").model
        with pytest.raises(FlowersError, match=error):
            open_backbone(chosen).build()


def test_int8_holds_without_vnni(name, model, pictures):
    """There, sums of products saturate at 16 bits. A process chooses its instructions once."""
    if not ARCHITECTURES[name].is_translated:
        pytest.skip("it doesn't run in int8")
    np.save("pictures.npy", pictures)
    script = f"""
import numpy as np
from helpers import settings
from flowers.backbones import open_backbone
from flowers.engines.choosing import cpu_engine
engine = cpu_engine(open_backbone(settings("model={name}").model), "auto")
assert engine.precision == "int8"
np.save("features.npy", engine.start(1)(list(np.load("pictures.npy"))))
"""
    process(sys.executable, "-c", script, ONEDNN_MAX_CPU_ISA="AVX2", PYTHONPATH=str(ROOT / "tests"))
    assert cosines(np.load("features.npy"), model(np.float32(pictures))).min() > 0.99
