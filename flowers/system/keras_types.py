"""Keras's types, for annotations in modules that must not wait for Keras to be imported."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keras import KerasTensor as Tensor
    from keras import Layer, Metric, Model, Variable
    from tensorflow.data import Dataset
else:
    Dataset = Layer = Metric = Model = Tensor = Variable = object

__all__ = ["Dataset", "Layer", "Metric", "Model", "Tensor", "Variable"]
