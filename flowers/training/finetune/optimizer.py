"""The optimiser of fine-tuning. This imports Keras, so import it late."""

from collections.abc import Sequence

import numpy as np

from flowers.system.framework import load_keras
from flowers.system.keras_types import Tensor, Variable

keras = load_keras()
ops = keras.ops

_BETA_1, _BETA_2 = 0.9, 0.999
_USUAL_WEIGHT, _LARGEST_STEP_SIZE = 0.02, 3


def _within_a_filter(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes along which one filter of a weight lies. A bias counts as one filter."""
    is_depthwise = len(shape) == 4 and shape[-1] == 1  # (height, width, channels, 1)
    if is_depthwise:
        return (0, 1)
    return tuple(range(max(1, len(shape) - 1)))


def step_sizes_by_filter(variable: Variable) -> np.ndarray:
    """A filter's steps go by its size, since a folded normalisation gives it an arbitrary one."""
    weights = variable.numpy()
    size = np.sqrt(np.square(weights).mean(axis=_within_a_filter(weights.shape), keepdims=True))
    return np.minimum(size / _USUAL_WEIGHT, _LARGEST_STEP_SIZE).astype(np.float32)


class FilterAdam(keras.optimizers.Optimizer):  # type: ignore[name-defined]
    """AdamW with a size of step for each filter, which also keeps each filter's sum."""

    def __init__(self, step_sizes: Sequence[np.ndarray | float], weight_decay: float) -> None:
        """`step_sizes` has, for each variable, what its learning rate is multiplied by."""
        super().__init__(learning_rate=1e-3, name="adam", weight_decay=weight_decay or None)
        self.step_sizes = tuple(step_sizes)

    def build(self, variables: list[Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.means, self.squares = self.add_optimizer_variables(
                variables, ["momentum", "velocity"]
            )

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)  # As the example in Keras's Optimizer does.
        mean, square = self.means[index], self.squares[index]
        self.assign_add(mean, ops.subtract(gradient, mean) * (1 - _BETA_1))
        self.assign_add(square, ops.subtract(ops.square(gradient), square) * (1 - _BETA_2))
        direction = ops.multiply(mean, ops.rsqrt(ops.add(square, 1e-16)))
        if len(variable.shape) == 4:
            # After a ReLU all inputs are positive, so a change common to a filter's weights moves
            # its output far. A live batch norm would undo that; here it is left out.
            direction = direction - ops.mean(
                direction, _within_a_filter(tuple(variable.shape)), keepdims=True
            )
        steps = ops.cast(self.iterations + 1, "float32")
        bias_correction = ops.sqrt(1 - ops.power(_BETA_2, steps)) / (1 - ops.power(_BETA_1, steps))
        size = ops.convert_to_tensor(self.step_sizes[index], "float32")
        self.assign_sub(variable, direction * ops.multiply(learning_rate, bias_correction * size))
