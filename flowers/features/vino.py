"""OpenVINO, imported so that it reports nothing to its makers."""

import sys
from typing import Any

import numpy as np

# Importing openvino sends a usage event through this package. Where the package can't be
# imported, OpenVINO uses a stub instead.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino
import openvino.opset13 as ops

__all__ = [
    "TRUE_FLOAT32",
    "channels_first",
    "channels_last",
    "floats",
    "int8_weights",
    "openvino",
    "ops",
]

TRUE_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
"""Otherwise float layers run in bfloat16 on some processors."""


def floats(values: Any) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


def channels_first(node: Any) -> Any:
    return ops.transpose(node, np.array([0, 3, 1, 2]))


def channels_last(node: Any) -> Any:
    return ops.transpose(node, np.array([0, 2, 3, 1]))


def int8_weights(whole: np.ndarray, step: np.ndarray) -> Any:
    """`whole * step`, in the form that OpenVINO computes with in int8."""
    stored = ops.constant(np.ascontiguousarray(whole, np.int8))
    return ops.multiply(ops.convert(stored, np.float32), floats(step))
