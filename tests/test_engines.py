"""Any Keras model runs on the CPU, by the fastest route that gives what Keras gives."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, noise, process
from hypothesis import given, settings
from hypothesis import strategies as st

from flowers.backbones.architecture import Backbone, Identity
from flowers.engines import choosing, keras_engine
from flowers.engines.choosing import cpu_engine
from flowers.engines.openvino import building, converter, convolutions
from flowers.engines.openvino.runtime import TRUE_FLOAT32, openvino
from flowers.engines.openvino.translator import translate
from flowers.engines.reference import Reference
from flowers.errors import CantConvert
from flowers.features.cache import FeatureCache
from flowers.system.framework import load_keras

SIDE = 32
IMAGES = [noise(seed, (SIDE, SIDE, 3)) for seed in range(2)]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWERS_CACHE", str(tmp_path / "cache"))


def small_model(middle=lambda layers, x: x):
    keras = load_keras()
    keras.utils.set_random_seed(0)
    images = keras.Input((SIDE, SIDE, 3))
    x = keras.layers.Rescaling(1 / 127.5, offset=-1)(images)
    x = keras.layers.Conv2D(16, 3, activation="relu")(x)
    x = keras.layers.Conv2D(8, 3, strides=3, activation="relu")(x)
    return keras.Model(images, keras.layers.Flatten()(middle(keras.layers, x)))


def backbone_of(model):
    identity = Identity("small", "final_pool", "0", SIDE, model.output_shape[1], version=1)
    return Backbone(identity, lambda: model, is_translated=True)


def assert_gives_what_keras_gives(engine, model):
    np.testing.assert_allclose(engine.start(1)(IMAGES), model(np.float32(IMAGES)), atol=1e-4)


def attention(layers, x, other=lambda layers, tokens: tokens, **options):
    tokens = layers.Reshape((-1, 8))(x)
    return layers.MultiHeadAttention(2, 4)(tokens, other(layers, tokens), **options)


def twice(layer, x):
    return layer(layer(x))


def after_another_use(layer, x):
    layer(load_keras().Input(x.shape[1:]))
    return layer(x)


UNTRANSLATABLE = {
    "another model": lambda layers, x: after_another_use(layers.Conv2D(8, 1), x),
    "dilation_rate": lambda layers, x: layers.Conv2D(4, 3, dilation_rate=2)(x),
    "padding=same": lambda layers, x: layers.MaxPooling2D(3, padding="same")(x),
    "pad one side": lambda layers, x: layers.Conv2D(4, 3, strides=2, padding="same")(x),
    "groups": lambda layers, x: layers.Conv2D(4, 3, groups=2)(x),
    "depth_multiplier": lambda layers, x: layers.DepthwiseConv2D(3, depth_multiplier=2)(x),
    "activation=tanh": lambda layers, x: layers.Dense(4, "tanh")(x),
    "axis=1": lambda layers, x: layers.Concatenate(axis=1)([x, x]),
    "keepdims": lambda layers, x: layers.GlobalAveragePooling2D(keepdims=True)(x),
    "isn't self-attention": lambda layers, x: attention(
        layers, x, lambda layers, tokens: layers.Dense(8)(tokens)
    ),
    "use_causal_mask": lambda layers, x: attention(layers, x, use_causal_mask=True),
    "used twice": lambda layers, x: twice(layers.Conv2D(8, 1), x),
    "is a BatchNormalization": lambda layers, x: layers.BatchNormalization()(x),
    "is a Square": lambda layers, x: load_keras().ops.square(x),
}


@pytest.mark.parametrize("reason", UNTRANSLATABLE)
def test_what_the_translator_declines_is_converted(reason, capfd):
    model = small_model(UNTRANSLATABLE[reason])
    engine = cpu_engine(backbone_of(model), "auto")
    assert (engine.name, engine.precision) == ("openvino", "float32")
    assert reason in capfd.readouterr().err
    assert_gives_what_keras_gives(engine, model)


sides = st.integers(1, 4)


@settings(max_examples=25)
@given(
    st.sampled_from(["Conv2D", "DepthwiseConv2D", "MaxPooling2D"]),
    st.tuples(sides, sides),
    st.integers(1, 2),
    st.sampled_from(["same", "valid"]),
)
def test_whatever_the_translator_takes_is_exact(kind, window, stride, padding):
    arguments = (4, window) if kind == "Conv2D" else (window,)
    model = small_model(
        lambda layers, x: getattr(layers, kind)(*arguments, strides=stride, padding=padding)(x)
    )
    try:
        graph = translate(model)
    except CantConvert:
        assert padding == "same"
        return
    found = openvino.Core().compile_model(graph, "CPU", TRUE_FLOAT32)(IMAGES[0][None])[0]
    np.testing.assert_allclose(found, model(np.float32(IMAGES[:1])), atol=1e-4)


def test_int8_that_differs_gives_way_to_float32_for_good(monkeypatch, capfd):
    model = small_model()
    with monkeypatch.context() as patch:
        patch.setattr(convolutions, "round_keeping_sums", np.abs)
        engine = cpu_engine(backbone_of(model), "auto")
    assert "differ from those of Keras" in capfd.readouterr().err
    assert_gives_what_keras_gives(engine, model)
    cached = cpu_engine(replace(backbone_of(model), build=None), "auto")
    assert engine.precision == cached.precision == "float32"


def test_a_conversion_that_differs_gives_way_to_keras(monkeypatch, tmp_path):
    model = small_model(UNTRANSLATABLE["groups"])
    other = small_model(lambda layers, x: layers.Conv2D(4, 3)(x))
    monkeypatch.setattr(converter, "convert", lambda _: translate(other))
    cpu_engine(backbone_of(model), "auto")
    monkeypatch.undo()  # The refusal is remembered.
    monkeypatch.setenv("FLOWERS_CACHE", str(tmp_path / "cache"))
    engine = cpu_engine(backbone_of(model), "auto")
    assert (engine.name, engine.precision) == ("keras-tensorflow", "float32")
    assert_gives_what_keras_gives(engine, model)


def test_keras_runs_it_where_openvino_is_missing(monkeypatch):
    monkeypatch.setattr(choosing, "has_openvino", lambda: False)
    model = small_model()
    assert_gives_what_keras_gives(cpu_engine(backbone_of(model), "auto"), model)


def test_float16_that_overflows_gives_way_to_float32():
    model = small_model(lambda layers, x: layers.Rescaling(1e-6)(layers.Rescaling(1e6)(x)))
    engine = keras_engine.keras_engine(backbone_of(model), "auto", "gpu", "the CPU")
    assert engine.precision == "float32"
    assert_gives_what_keras_gives(engine, model)


@pytest.mark.parametrize(("int8_seconds", "chosen"), [(1, "int8"), (3, "float32")])
def test_off_x86_int8_must_be_faster_too(monkeypatch, int8_seconds, chosen):
    seconds = {"int8": int8_seconds, "float32": 2}
    monkeypatch.setattr(building.platform, "machine", lambda: "arm64")
    monkeypatch.setattr(Reference, "seconds", lambda _, network: seconds[network.precision])
    assert cpu_engine(backbone_of(small_model()), "auto").precision == chosen


def test_a_new_version_of_a_backbone_finds_nothing_in_the_cache(tmp_path):
    backbone = backbone_of(small_model())
    newer = replace(backbone, identity=replace(backbone.identity, version=2))
    one, other = (FeatureCache(cpu_engine(each, "float32")).folder for each in (backbone, newer))
    assert one != other and len(list(tmp_path.glob("cache/engines/*/"))) == 2


def test_nothing_is_reported_though_the_program_imported_openvino_first():
    script = """
import sys
from unittest import mock
telemetry = sys.modules["openvino_telemetry"] = mock.MagicMock()
sys.modules["openvino_telemetry.backend"] = mock.MagicMock()
import openvino
assert telemetry.mock_calls
telemetry.reset_mock()

from test_engines import *
model = small_model(UNTRANSLATABLE["dilation_rate"])
engine = cpu_engine(backbone_of(model), "auto")
assert engine.name == "openvino"
assert_gives_what_keras_gives(engine, model)
assert telemetry.mock_calls == [], telemetry.mock_calls
assert sys.modules["openvino_telemetry"] is telemetry
"""
    process(sys.executable, "-c", script, PYTHONPATH=str(ROOT / "tests"))
