"""The model as a TensorFlow graph, for the converters that can't take its antialiased resize."""

from typing import TYPE_CHECKING

from flowers.model import keras_file
from flowers.model.classifier import Classifier
from flowers.system.framework import load_tensorflow

if TYPE_CHECKING:
    from tensorflow.types.experimental import ConcreteFunction

OUTPUT = "probabilities"


def after_resizing(
    classifier: Classifier, input_name: str, batch: int | None
) -> "ConcreteFunction":
    """From float32 RGB 0-255 at the backbone's size to probabilities."""
    tf = load_tensorflow()
    backbone = classifier.keras_model.get_layer(keras_file.BACKBONE)
    head = classifier.keras_model.get_layer(keras_file.HEAD)
    signature = [tf.TensorSpec((batch, *classifier.identity.shape, 3), name=input_name)]
    function = tf.function(lambda x: {OUTPUT: head(backbone(x))}, signature, autograph=False)
    return function.get_concrete_function()
