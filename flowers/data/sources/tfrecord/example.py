"""`tf.train.Example` to and from plain values, without the wait for TensorFlow."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError, Message

from flowers.errors import FlowersError
from flowers.system import csv_files

Values = list[bytes] | np.ndarray
"""A feature: byte strings, or an array of int64 or float32."""
Example = dict[str, Values]

SINGLE_SUFFIXES = (".pb", ".binpb", ".pbtxt", ".textproto", ".txtpb")
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: 3 type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: 3 type: TYPE_FLOAT } }
message_type { name: "Integers" field { name: "value" number: 1 label: 3 type: TYPE_INT64 } }
message_type {
  name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type_name: "Bytes" oneof_index: 0 }
  field { name: "float_list" number: 2 type_name: "Floats" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: "Integers" oneof_index: 0 }
}
message_type {
  name: "Features" field { name: "feature" number: 1 label: 3 type_name: "FeatureEntry" }
  nested_type {
    name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: "Feature" }
  }
}
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_Message = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Example"))


def parse(record: bytes, origin: str) -> Example:
    try:
        return _values(_Message.FromString(record))
    except DecodeError as error:
        raise _not_an_example(origin) from error


def read_single(path: Path) -> bytes:
    """A file that holds one Example, binary or text, as a serialised record."""
    if path.suffix.lower() in (".pb", ".binpb"):
        return path.read_bytes()
    try:
        return text_format.Parse(csv_files.read_text(path), _Message()).SerializeToString()
    except text_format.ParseError as error:
        raise _not_an_example(str(path)) from error


def serialize(features: Mapping[str, object]) -> bytes:
    """Each value is an int, float, bytes or str, or a list or array of one of those."""
    message = _Message()
    for key, value in features.items():
        feature = message.features.feature[key]
        if isinstance(value, np.ndarray):
            kind, items = value.dtype.kind, value.ravel().tolist()
        else:
            items = list(value) if isinstance(value, list | tuple) else [value]
            kind = "O"
        if kind in "OSU" and all(isinstance(item, bytes | str) for item in items):
            encoded = (item.encode() if isinstance(item, str) else item for item in items)
            feature.bytes_list.value.extend(encoded)
        elif (numbers := np.asarray(value)).dtype.kind in "biu":
            feature.int64_list.value.extend(map(int, numbers.ravel().tolist()))
        elif numbers.dtype.kind == "f":
            feature.float_list.value.extend(numbers.ravel().tolist())
        else:
            raise FlowersError(
                f"The feature {key!r} must hold integers, floats, bytes or text, and only one "
                f"of those. Received: {value!r:.80}"
            )
    return message.SerializeToString(deterministic=True)


def kind_of(values: Values) -> str:
    return "bytes" if isinstance(values, list) else values.dtype.name


def is_readable_text(content: bytes) -> bool:
    text = "".join(content.decode(errors="replace").split())
    return "\ufffd" not in text and text.isprintable()


def _values(message: Message) -> Example:
    example: Example = {}
    for key, feature in sorted(message.features.feature.items()):
        match feature.WhichOneof("kind"):
            case "float_list":
                example[key] = np.asarray(feature.float_list.value, np.float32)
            case "int64_list":
                example[key] = np.asarray(feature.int64_list.value, np.int64)
            case _:
                example[key] = list(feature.bytes_list.value)
    return example


def _not_an_example(origin: str) -> FlowersError:
    return FlowersError(f"{origin} isn't a tf.train.Example, which is all that flowers reads.")
