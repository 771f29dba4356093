"""The model as a TensorFlow graph, for the converters that can't take its antialiased resize."""

from typing import TYPE_CHECKING

from flowers.model import keras_file
from flowers.system.framework import load_tensorflow
from flowers.system.keras_types import Model

if TYPE_CHECKING:
    from tensorflow.types.experimental import ConcreteFunction

OUTPUT = "probabilities"


def shape_of(model: Model) -> tuple[int, int]:
    """The height and width that its backbone takes."""
    return model.get_layer(keras_file.BACKBONE).input_shape[1:3]


def after_resizing(model: Model, input_name: str, batch: int | None) -> "ConcreteFunction":
    """From float32 RGB 0-255 at the backbone's size to probabilities."""
    tf = load_tensorflow()
    backbone, head = model.get_layer(keras_file.BACKBONE), model.get_layer(keras_file.HEAD)
    signature = [tf.TensorSpec((batch, *shape_of(model), 3), name=input_name)]
    function = tf.function(lambda x: {OUTPUT: head(backbone(x))}, signature, autograph=False)
    return function.get_concrete_function()
