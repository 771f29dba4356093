"""model=keras and model.size."""

from pathlib import Path

import numpy as np
import pytest
from helpers import cosines, put, rows, settings, source, train
from PIL import Image

import flowers
from flowers.backbones import open_backbone
from flowers.data.images.decode import decode
from flowers.engines.choosing import cpu_engine
from flowers.system.framework import load_keras

keras = load_keras()
layers = keras.layers
TUNE = ("train=finetune", "train.epochs=1", "split.validation=0")


def convolutions():
    """Nested, of any size, with statistics and a feature map as its output."""
    inner = keras.Sequential(
        [layers.Conv2D(16, 3, 2), layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.5)]
    )
    stack = [layers.Rescaling(1 / 255), inner, layers.Conv2D(48, 3, 2, activation="relu")]
    return keras.Sequential([keras.Input((None, None, 3)), *stack])


def attention():
    """Of one size, with tokens inside and a classifier at its end."""
    images = keras.Input((32, 48, 3))
    x = layers.Reshape((-1, 32))(layers.Conv2D(32, 8, 8)(layers.Rescaling(1 / 255)(images)))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
    return keras.Model(images, layers.Dense(7, "softmax")(layers.GlobalAveragePooling1D()(x)))


def agrees_with_keras(run, photo):
    (prediction,) = flowers.load(run.folder).predict(photo)
    plain = keras.saving.load_model(run.folder / "model.keras")
    (expected,) = np.asarray(plain(np.float32(Image.open(photo))[None]))
    return np.allclose(
        [prediction.probabilities[name] for name in run.classes], expected, atol=0.02
    )


@pytest.mark.parametrize(
    ("make", "more", "size", "width"),
    [(convolutions, ("model.size=40", *TUNE), 40, 48), (attention, (), [32, 48], 32)],
)
def test_a_network_trains_and_its_run_needs_the_file_no_more(make, more, size, width, photos, cli):
    keras.utils.set_random_seed(0)
    network = make()
    network.trainable = False
    network.save("mine.keras")
    run = train(photos, "model=keras", "model.weights=mine.keras", "split.folds=0", *more)
    assert (run.metrics["backbone"]["size"], run.metrics["backbone"]["width"]) == (size, width)
    Path("mine.keras").unlink()
    assert agrees_with_keras(run, photos / "roses/0.jpg")
    cli("export", run.folder, "--to", "tflite", "--output", "model.tflite")
    if more:  # Only the top convolution has changed.
        pairs = zip(
            network.get_weights(), run.model.get_layer("backbone").get_weights(), strict=True
        )
        assert [np.array_equal(*pair) for pair in pairs][:7] == [True] * 6 + [False]


@keras.saving.register_keras_serializable("tests")
class Doubling(layers.Layer):
    def call(self, x):
        return 2 * x


@pytest.mark.parametrize(
    ("shape", "stack", "message"),
    [
        ((8, 8, 3), lambda: [layers.Lambda(lambda x: x / 255)], "needs custom code"),
        ((8, 8, 3), lambda: [Doubling()], "needs custom code"),
        ((8, 8, 1), list, "not colour images"),
        ((8, 8, 3), lambda: [layers.Conv2D(1, 1)], "features an image"),
        ((8, 8, 3), lambda: [layers.Conv2D(4, 1)], "takes only images of"),
    ],
)
def test_an_unfit_network_gets_a_message(shape, stack, message):
    keras.Sequential([keras.Input(shape), layers.Conv2D(4, 1), *stack()]).save("mine.keras")
    size = ["model.size=64"] if "only" in message else []
    with pytest.raises(flowers.FlowersError, match=message):
        open_backbone(settings("model=keras", "model.weights=mine.keras", *size).model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model=keras"], "needs model.weights"),
        (["model=keras", "model.weights=text.keras"], "isn't a .keras file"),
        (["model.size=[224]"], "a side or [height,width]"),
        (["model.size=100000"], "to 1024 pixels"),
        (["model=inception_v3", "model.size=64"], "at least 75"),
    ],
)
def test_a_mistake_gets_a_message(arguments, message, photos, cli):
    put("text.keras", "not a model")
    assert message in cli("train", f"data.path={photos}", *arguments, fails=True).err


def test_an_oblong_size_goes_from_training_to_an_export(photos, cli):
    run = train(photos, "model.size=[48,96]", *TUNE, "train.blocks=1")
    assert run.metrics["backbone"]["size"] == [48, 96]
    assert agrees_with_keras(run, photos / "roses/0.jpg")
    cli("export", run.folder, "--to", "onnx", "--output", "model.onnx")


@pytest.mark.parametrize(("name", "shape"), [("dinov2", (84, 154)), ("inception_v3", (80, 150))])
def test_int8_holds_at_an_oblong_size(name, shape, photos):
    backbone = open_backbone(settings(f"model={name}", "model.size=[80,150]").model)
    assert backbone.identity.shape == shape
    engine, images = (
        cpu_engine(backbone, "auto"),
        [decode(source(photos).samples[0].content(), shape)],
    )
    assert engine.precision == "int8"
    assert cosines(engine.start(1)(images), backbone.build()(np.float32(images))).min() > 0.98


def test_a_sweep_ranks_backbones_with_their_time_and_size(photos, cli):
    swept = "model=mobilenet_v3,dinov2"
    said = cli("train", "-m", f"data.path={photos}", swept, "hydra.sweep.dir=sweep")
    found = {row["model"]: row for row in rows(Path("sweep/sweep.csv"))}
    small, large = found["mobilenet_v3"], found["dinov2"]
    assert {small["rank"], large["rank"]} == {"1", "2"} and "ms an image" in said.out + said.err
    assert float(small["ms_an_image"]) > 0 and float(large["seconds"]) > 0
    on_disk = Path("sweep/best/model.keras").stat().st_size / 1e6
    winner = small if small["rank"] == "1" else large
    assert float(winner["model_mb"]) == pytest.approx(on_disk, rel=0.06)
