"""Compiles a backbone in the fastest way that gives what Keras gives."""

import platform
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from flowers.backbones.architecture import Backbone
from flowers.engines.engine import FLOAT32, INT8
from flowers.engines.openvino import converter, translator
from flowers.engines.openvino.ranges import measure_ranges
from flowers.engines.openvino.runtime import TRUE_FLOAT32, openvino
from flowers.engines.reference import Reference
from flowers.errors import CantConvert
from flowers.system import console, framework
from flowers.system.keras_types import Model


@dataclass(frozen=True)
class Compiled:
    model: openvino.CompiledModel
    precision: str

    def __call__(self, images: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([self.model(image[None])[0] for image in images])


def build(backbone: Backbone, precision: str) -> Compiled:
    """In `precision` if that works, and otherwise in float32. If neither does, `CantConvert`."""
    if not backbone.is_translated:
        converter.require_available()  # Before the model is built for nothing.
    console.say(f"Preparing the {precision} engine, once for this network.")
    with framework.float32_by_default(), framework.on_device("cpu"):
        model = backbone.build()
        reference = Reference(model)
        int8 = _in_int8(model, reference) if precision == INT8 else None
        if int8 and is_x86():
            return int8
        float32 = _in_float32(model, reference, backbone.is_translated)
    # Other processors may only emulate int8.
    if int8 and reference.seconds(int8) < reference.seconds(float32):
        return int8
    return float32


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _in_int8(model: Model, reference: Reference) -> Compiled | None:
    try:
        return _checked(lambda: translator.translate(model, measure_ranges(model)), INT8, reference)
    except CantConvert as reason:
        console.say(f"Using float32 instead of int8 for this network: {reason}.")
        return None


def _in_float32(model: Model, reference: Reference, is_translated: bool) -> Compiled:
    if is_translated:
        with suppress(CantConvert):
            return _checked(lambda: translator.translate(model), FLOAT32, reference)
    return _checked(lambda: converter.convert(model), FLOAT32, reference)


def _checked(graph: Callable[[], openvino.Model], precision: str, reference: Reference) -> Compiled:
    try:
        compiled = Compiled(openvino.Core().compile_model(graph(), "CPU", TRUE_FLOAT32), precision)
        is_right = reference.accepts(compiled, precision)
    except RuntimeError as error:
        raise CantConvert("OpenVINO can't compile it for this processor") from error
    if not is_right:
        raise CantConvert("OpenVINO's features differ from those of Keras")
    return compiled
