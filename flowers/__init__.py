"""Turn labelled images into a trained Keras classifier by transfer learning."""

import importlib
from typing import TYPE_CHECKING

from flowers.errors import FlowersError

if TYPE_CHECKING:
    from flowers import records
    from flowers.api import dataset, load, train
    from flowers.model.classifier import Prediction
    from flowers.runs.run import Run

__version__ = "0.1.0.dev0"
__all__ = ["FlowersError", "Prediction", "Run", "dataset", "load", "records", "train"]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "train": "flowers.api",
    "dataset": "flowers.api",
    "load": "flowers.api",
    "Run": "flowers.runs.run",
    "Prediction": "flowers.model.classifier",
}


def __getattr__(name: str) -> object:
    if name == "records":
        return importlib.import_module("flowers.records")
    if name not in _HOMES:
        raise AttributeError(f"module 'flowers' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
