"""`model=keras`: the user's own network, from a .keras file."""

import json
import math
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from flowers.backbones.architecture import FINAL_POOL, Backbone, Identity, Shape, size_of
from flowers.backbones.layers import CHANNELS_LAST, layers_by_path
from flowers.errors import FlowersError
from flowers.settings import ModelSettings
from flowers.system import cache_folder, console, storage
from flowers.system.framework import float32_by_default, load_keras, on_device
from flowers.system.keras_types import Model, Tensor
from flowers.system.storage import user_path

NAME = "keras"
BLOCKS = 16
"""What `train.blocks` counts, since the network's own blocks aren't known."""
_VERSION = 1
_USUAL_SIDE = 224
_MOST_FEATURES = 65_536
_ABOUT = "about.json"


def open_backbone(settings: ModelSettings) -> Backbone:
    """Only the first use of a file has to load it, to learn its shapes."""
    path = user_path(settings.weights or "").absolute()
    if not path.is_file():
        problem = f"there is no file {settings.weights}" if settings.weights else "none is set"
        raise FlowersError(f"model=keras needs model.weights=FILE.keras, and {problem}.")
    sha256 = storage.file_sha256(path)
    build = partial(_build, path, settings.shape)
    key = (sha256, settings.shape, _VERSION)
    folder = cache_folder.cached_folder(
        "models", NAME, key, partial(_describe, path, settings.shape)
    )
    about = json.loads((folder / _ABOUT).read_bytes())
    if not about["scales_pixels"]:
        console.warn(
            f"{path.name} is given RGB 0-255, and has no layer that scales that. If it needs "
            "a preprocess_input, put that in front of it and save it again."
        )
    identity = Identity(NAME, FINAL_POOL, sha256, size_of(about["shape"]), about["width"], _VERSION)
    return Backbone(identity, build, parameters=about["parameters"])


def freeze_all_but_top(model: Model, blocks: int) -> None:
    """A block is a sixteenth of the layers that have weights. Batch norms keep theirs."""
    layers = []
    for layer in layers_by_path(model).values():
        layer.trainable = False
        if layer.weights and type(layer).__name__ not in ("BatchNormalization", "Normalization"):
            layers.append(layer)
    for layer in layers[-math.ceil(len(layers) * blocks / BLOCKS) :]:
        layer.trainable = True


def _describe(path: Path, shape: Shape | None, folder: Path) -> None:
    with float32_by_default(), on_device("cpu"):
        model = _build(path, shape)
        grey = np.full((1, *model.input_shape[1:]), 128, np.float32)
        if not np.isfinite(load_keras().ops.convert_to_numpy(model(grey))).all():
            raise _unfit(path, "its output isn't finite for a grey picture")
    about = {
        "shape": model.input_shape[1:3],
        "width": model.output_shape[1],
        "parameters": model.count_params(),
        "scales_pixels": _scales_pixels(model),
    }
    storage.write_json(folder / _ABOUT, about)


def _scales_pixels(model: Model) -> bool:
    """Whether anything that could do so comes before the first convolution."""
    layers = json.dumps(model.get_config(), default=str)
    start = layers.partition('Conv2D"')[0]
    signs = ("Rescaling", "Normalization", "Divide", "Multiply", "Subtract", '"Add"')
    return any(sign in start for sign in signs)


def _build(path: Path, shape: Shape | None) -> Model:
    keras, network = load_keras(), _load(path)
    images = keras.Input((*_input_shape(network, shape, path), 3), name="images")
    try:
        x = _without_classifier(network)(images)
    except ValueError as error:
        raise _unfit(
            path, f"it can't take images of {images.shape[1:3]} ({_brief(error)})"
        ) from error
    if len(x.shape) in (3, 4):
        pools = {3: keras.layers.GlobalAveragePooling1D, 4: keras.layers.GlobalAveragePooling2D}
        x = pools[len(x.shape)](name="pool_of_output", dtype="float32", **CHANNELS_LAST)(x)
    if len(x.shape) != 2 or not 2 <= (x.shape[1] or 0) <= _MOST_FEATURES:
        raise _unfit(path, f"it gives {x.shape}, not 2 to {_MOST_FEATURES:,} features an image")
    x = keras.layers.Activation("linear", name="features_in_float32", dtype="float32")(x)
    return keras.Model(images, x, name="backbone")


def _load(path: Path) -> Model:
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise _unfit(path, "it isn't a .keras file, as model.save('NAME.keras') writes")
    try:
        network = load_keras().saving.load_model(path, compile=False, safe_mode=True)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # Keras raises many kinds.
        needs_code = any(word in str(error) for word in ("Could not locate", "safe_mode", "Lambda"))
        if needs_code:
            raise _unfit(
                path,
                "it needs custom code, such as a Lambda or a layer of its own, which isn't run",
            ) from error
        raise _unfit(path, f"Keras can't open it ({_brief(error)})") from error
    inputs, outputs = getattr(network, "inputs", None), getattr(network, "outputs", None)
    if not (inputs and outputs and len(inputs) == len(outputs) == 1):
        raise _unfit(path, "it must have one input and one output")
    if not all(
        type(layer).__module__.startswith("keras.") for layer in layers_by_path(network).values()
    ):
        raise _unfit(path, "it needs custom code, so a run's model wouldn't open elsewhere")
    if not network.weights:
        raise _unfit(path, "it has no weights")
    return network


def _input_shape(network: Model, asked: Shape | None, path: Path) -> Shape:
    own = network.inputs[0].shape
    if len(own) != 4 or own[3] != 3:
        raise _unfit(path, f"it takes {own}, not colour images as (batch, height, width, 3)")
    height, width = asked or (own[1] or _USUAL_SIDE, own[2] or _USUAL_SIDE)
    if own[1] not in (None, height) or own[2] not in (None, width):
        raise FlowersError(
            f"{path} takes only images of {own[1:3]}. Leave model.size out, or save the network "
            "with input_shape=(None, None, 3)."
        )
    return height, width


def _without_classifier(network: Model) -> Model:
    """Probabilities make poor features, so a network that ends in them is used up to its pool."""
    last = network.layers[-1]
    activation = getattr(getattr(last, "activation", None), "__name__", type(last).__name__)
    output: Tensor = network.outputs[0]
    if activation.lower() in ("softmax", "sigmoid") and len(output.shape) == 2:
        pools = [layer for layer in network.layers if type(layer).__name__.startswith("Global")]
        output = pools[-1].output if pools else last.input
    trimmed = load_keras().Model(network.inputs[0], output, name="network")
    trimmed.trainable = True  # The file's own flags would hold fine-tuning back.
    return trimmed


def _brief(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


def _unfit(path: Path, cause: str) -> FlowersError:
    return FlowersError(
        f"Can't use {path}: {cause}. model.weights must name a network of Keras's own layers "
        "that turns RGB images into features, such as one from keras.applications."
    )
