"""OpenVINO, imported so that it reports nothing to its makers."""

import sys

# Importing openvino sends a usage event through this package. Where the package can't be
# imported, OpenVINO uses a stub instead.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino
import openvino.opset13 as ops

__all__ = ["openvino", "ops"]
