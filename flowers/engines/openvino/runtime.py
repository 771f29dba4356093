"""OpenVINO, imported so that it reports nothing to its makers."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from flowers.system import process

_TELEMETRY = "openvino_telemetry"

CONVERTER_REPORTS_USAGE = "openvino" in sys.modules and sys.modules.get(_TELEMETRY) is not None
"""True if the program had imported OpenVINO itself. `convert_model` must then be avoided."""


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """OpenVINO sends usage data through this package, and takes a stub if it can't import it."""
    imported = sys.modules.pop(_TELEMETRY, None)
    try:
        with process.hidden([_TELEMETRY]):
            yield
    finally:
        if imported is not None:
            sys.modules[_TELEMETRY] = imported


with _without_telemetry():
    import openvino
    import openvino.opset13 as ops
    from openvino import Node

__all__ = [
    "CONVERTER_REPORTS_USAGE",
    "TRUE_FLOAT32",
    "Node",
    "channels_first",
    "channels_last",
    "floats",
    "int8_weights",
    "openvino",
    "ops",
]

TRUE_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
"""Otherwise float layers run in bfloat16 on some processors."""


def floats(values: ArrayLike) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


def channels_first(node: Node) -> Node:
    return ops.transpose(node, np.array([0, 3, 1, 2]))


def channels_last(node: Node) -> Node:
    return ops.transpose(node, np.array([0, 2, 3, 1]))


def int8_weights(integers: np.ndarray, scale: np.ndarray) -> Node:
    """`integers * scale`, in the form that OpenVINO computes with in int8."""
    stored = ops.constant(np.ascontiguousarray(integers, np.int8))
    return ops.multiply(ops.convert(stored, np.float32), floats(scale))
