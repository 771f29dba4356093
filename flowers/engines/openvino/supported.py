"""What the translator can translate exactly. It declines everything else."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from flowers.errors import CantConvert
from flowers.system.framework import load_keras
from flowers.system.keras_types import Layer, Model
from flowers.system.storage import JsonObject

_WITHOUT_EFFECT = ("name", "trainable", "dtype", "seed", "dropout")
_WITHOUT_EFFECT_ENDINGS = ("_initializer", "_regularizer", "_constraint")


@dataclass(frozen=True)
class _Options:
    """Any other option of a layer must be off, even one that a later Keras adds."""

    free: tuple[str, ...] = ()
    limited: Mapping[str, list[object]] = field(default_factory=dict)
    """The values that each of these may have."""


_CHANNELS_LAST: dict[str, list[object]] = {"data_format": ["channels_last"]}
_CONVOLUTION: dict[str, list[object]] = {
    **_CHANNELS_LAST,
    "dilation_rate": [[1, 1]],
    "activation": ["linear", "relu"],
}
_WINDOW = ("kernel_size", "strides", "padding", "use_bias")
_LAYERS = {
    "Add": _Options(),
    "Concatenate": _Options(limited={"axis": [-1]}),
    "Conv2D": _Options(("filters", *_WINDOW), {**_CONVOLUTION, "groups": [1]}),
    "Cropping1D": _Options(("cropping",)),
    "Dense": _Options(("units",), {"activation": ["linear", "gelu"], "use_bias": [True]}),
    "DepthwiseConv2D": _Options(_WINDOW, {**_CONVOLUTION, "depth_multiplier": [1]}),
    "EinsumDense": _Options(
        ("output_shape",),
        {"equation": ["btp,pw->btw"], "bias_axes": ["tw"], "activation": ["linear"]},
    ),
    "Flatten": _Options(limited=_CHANNELS_LAST),
    "GlobalAveragePooling1D": _Options(limited=_CHANNELS_LAST),
    "GlobalAveragePooling2D": _Options(limited=_CHANNELS_LAST),
    "LayerNormalization": _Options(("epsilon", "axis"), {"center": [True], "scale": [True]}),
    "MaxPooling2D": _Options(("pool_size", "strides"), {**_CHANNELS_LAST, "padding": ["valid"]}),
    "MultiHeadAttention": _Options(
        ("num_heads", "key_dim", "value_dim"), {"use_bias": [True], "attention_axes": [None, [1]]}
    ),
    "Permute": _Options(("dims",)),
    "Rescaling": _Options(("scale", "offset")),
    "Reshape": _Options(("target_shape",)),
    "ZeroPadding1D": _Options(("padding",), _CHANNELS_LAST),
}


def require_translatable(model: Model) -> None:
    """Raises `CantConvert`, which names the first layer that can't be translated exactly."""
    config = model.get_config()
    if "input_layers" not in config or len(model.inputs) > 1 or len(model.outputs) > 1:
        raise CantConvert("it isn't a functional model with one input and one output")
    known = {model.inputs[0].name}
    for entry in config["layers"][1:]:
        objection = _objection(entry) or _layer_objection(model.get_layer(entry["name"]), known)
        if objection:
            raise CantConvert(f"its layer {entry['name']} {objection}")
        known.add(model.get_layer(entry["name"]).output.name)


def _objection(entry: JsonObject) -> str | None:
    """`entry` is what the model's config says of one layer."""
    kind, calls = entry["class_name"], entry["inbound_nodes"]
    if entry["module"] != "keras.layers" or kind not in _LAYERS:
        return f"is a {kind}"
    if len(calls) > 1:
        return "is used twice"
    for argument, value in calls[0]["kwargs"].items():
        if value:
            return f"is called with {argument}"
    for option, value in entry["config"].items():
        if not _is_allowed(option, value, _LAYERS[kind]):
            return f"has {option}={value}"
    return None


def _is_allowed(option: str, value: object, options: _Options) -> bool:
    if option in options.limited:
        return (list(value) if isinstance(value, tuple) else value) in options.limited[option]
    has_no_effect = option in _WITHOUT_EFFECT or option.endswith(_WITHOUT_EFFECT_ENDINGS)
    return has_no_effect or option in options.free or not value


def _layer_objection(layer: Layer, earlier_tensors: set[str]) -> str | None:
    """What no single option shows."""
    inputs = load_keras().tree.flatten(layer.input)
    if any(tensor.name not in earlier_tensors for tensor in inputs):
        return "is also used in another model"
    if layer.dtype_policy.name != "float32":
        return f"computes in {layer.dtype_policy.name}"
    match type(layer).__name__:
        case "Conv2D" | "DepthwiseConv2D" if layer.padding == "same":
            has_even_side = any(side % 2 == 0 for side in layer.kernel_size)
            if has_even_side or max(layer.strides) > 1:
                return "may pad one side more than the other"
        case "MultiHeadAttention":
            if any(tensor is not inputs[0] for tensor in inputs):
                return "isn't self-attention"
            if len(inputs[0].shape) != 3 or layer.value_dim != layer.key_dim:
                return "has an unusual shape"
        case "LayerNormalization":
            if np.ravel(layer.axis).tolist() not in ([-1], [len(inputs[0].shape) - 1]):
                return "doesn't normalise the last axis"
        case "Add" if len(inputs) != 2 or inputs[0].shape != inputs[1].shape:
            return "doesn't add two tensors of one shape"
        case "Rescaling":
            is_uniform = np.isscalar(layer.scale) and np.isscalar(layer.offset)
            if not (is_uniform and layer.scale > 0 and len(inputs[0].shape) == 4):
                return "doesn't scale an image by one positive number"
    return None
