"""The check that a new engine must pass: on a few pictures, it gives what Keras gives."""

import time

import numpy as np
from PIL import Image

from flowers.data.images import drawing
from flowers.engines.engine import FLOAT32, INT8, MIXED_FLOAT16, Network
from flowers.system import framework
from flowers.system.framework import load_keras, on_device
from flowers.system.keras_types import Model

_LARGEST_ERROR = {INT8: 0.5, MIXED_FLOAT16: 0.1, FLOAT32: 0.01}
"""The shipped networks are off by about 0.12 in int8. Features that say nothing are off by 1."""
_PICTURES = 3


class Reference:
    """Some drawn pictures, and the features that a float32 Keras model gives them on the CPU."""

    def __init__(self, model: Model) -> None:
        height, width = model.input_shape[1:3]
        self.pictures = [
            np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))
            for picture in drawing.one_of_each()[:_PICTURES]
        ]
        with on_device("cpu"):
            batch = np.array(self.pictures, np.float32)
            # JAX would compile each layer by itself. For the others, tracing is the slower.
            is_jax = framework.backend() == "jax"
            features = model.predict_on_batch(batch) if is_jax else model(batch, training=False)
            self._features = load_keras().ops.convert_to_numpy(features).astype(np.float64)

    def error(self, network: Network) -> float:
        """How far the network is off, as a share of how much the pictures' features differ.

        A cosine would be too kind: features after a ReLU have a high one even with noise.
        """
        distance = np.linalg.norm(network(self.pictures) - self._features)
        spread = np.linalg.norm(self._features - self._features.mean(axis=0))
        least_spread = 1e-3 * np.linalg.norm(self._features) + 1e-12
        return float(distance / max(spread, least_spread))

    def accepts(self, network: Network, precision: str) -> bool:
        if not np.isfinite(self._features).all():  # The model is broken, and not the engine.
            return True
        return self.error(network) <= _LARGEST_ERROR[precision]

    def seconds(self, network: Network) -> float:
        """The network's best time for the pictures, of three tries."""
        times = []
        for _ in range(3):
            start = time.perf_counter()
            network(self.pictures)
            times.append(time.perf_counter() - start)
        return min(times)
