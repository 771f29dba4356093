"""Arrays that `tf.io.serialize_tensor` wrote."""

import math

import numpy as np
from google.protobuf.message import DecodeError

_TYPE_FIELD = b"\x08"
# By their number in TensorFlow's DataType.
_TYPES = {1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 9: "<i8", 10: "?", 17: "<u2", 19: "<f2"}


def parse(content: bytes) -> np.ndarray | None:
    """None if the bytes are anything else."""
    if not content.startswith(_TYPE_FIELD):
        return None
    from tensorboard.compat.proto.tensor_pb2 import TensorProto  # Most data never needs it.

    try:
        tensor = TensorProto.FromString(content)
    except DecodeError:
        return None
    shape = [dimension.size for dimension in tensor.tensor_shape.dim]
    if tensor.dtype not in _TYPES or len(shape) not in (2, 3) or min(shape) < 1:
        return None
    kind = np.dtype(_TYPES[tensor.dtype])
    if math.prod(shape) * kind.itemsize != len(tensor.tensor_content):
        return None
    return np.frombuffer(tensor.tensor_content, kind).reshape(shape)
