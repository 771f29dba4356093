"""A transformer's layers as OpenVINO nodes, in float32 or with int8 products.

A few tokens are far larger than the others, so no fixed range suits them all. In int8, each token
is rounded on a scale of its own.
"""

import numpy as np

from flowers.engines.openvino.runtime import (
    Node,
    channels_first,
    channels_last,
    floats,
    int8_weights,
    ops,
)
from flowers.system.keras_types import Layer

_LAST_AXIS = np.array([-1])
_SWAP_TOKENS_AND_HEADS = np.array([0, 2, 1, 3])


def dense(layer: Layer, x: Node, is_int8: bool) -> Node:
    kernel, bias = layer.get_weights()
    y = _linear(x, kernel, bias, is_int8)
    return ops.gelu(y, "erf") if layer.activation.__name__ == "gelu" else y


def normalise(layer: Layer, x: Node) -> Node:
    gamma, beta = layer.get_weights()
    standardised = ops.mvn(x, _LAST_AXIS, True, layer.epsilon, "inside_sqrt")
    return ops.add(ops.multiply(standardised, gamma), beta)


def self_attention(layer: Layer, x: Node, is_int8: bool) -> Node:
    """`x` and the result are (1, tokens, width)."""
    *projections, output_kernel, output_bias = layer.get_weights()
    heads, depth, width = output_kernel.shape
    # Queries, keys and values come from one product.
    kernel = np.concatenate([weight.reshape(width, -1) for weight in projections[::2]], axis=1)
    bias = np.concatenate([weight.ravel() for weight in projections[1::2]])
    parts = ops.split(_linear(x, kernel, bias, is_int8), np.array(-1), 3).outputs()
    queries, keys, values = (
        ops.transpose(_reshape(part, 1, -1, heads, depth), _SWAP_TOKENS_AND_HEADS) for part in parts
    )
    products = ops.matmul(queries, keys, transpose_a=False, transpose_b=True)
    attention = ops.softmax(ops.multiply(products, np.float32(depth**-0.5)), axis=3)
    mixed = ops.matmul(attention, values, transpose_a=False, transpose_b=False)
    joined = _reshape(ops.transpose(mixed, _SWAP_TOKENS_AND_HEADS), 1, -1, heads * depth)
    return _linear(joined, output_kernel.reshape(-1, width), output_bias, is_int8)


def _linear(x: Node, kernel: np.ndarray, bias: np.ndarray, is_int8: bool) -> Node:
    if is_int8:
        product = _int8_product(x, kernel)
    else:
        product = ops.matmul(x, floats(kernel.T), transpose_a=False, transpose_b=True)
    return ops.add(product, floats(bias))


def _int8_product(x: Node, kernel: np.ndarray) -> Node:
    inputs, outputs = kernel.shape
    highest = ops.reduce_max(x, _LAST_AXIS, keep_dims=True)
    lowest = ops.reduce_min(x, _LAST_AXIS, keep_dims=True)
    token_scales = ops.maximum(ops.maximum(highest, ops.negative(lowest)), np.float32(1e-6))
    scaled = ops.multiply(x, ops.divide(np.float32(1), token_scales))
    low, high = np.float32(-128 / 127), np.float32(1)
    quantised = ops.fake_quantize(scaled, low, high, low, high, levels=256)

    # As a 1x1 convolution over a row of tokens: OpenVINO's int8 MatMul is slow on AVX2.
    filters = kernel.T[..., None, None]
    scale = np.maximum(np.abs(filters).max(axis=1, keepdims=True), 1e-20) / 127
    weights = int8_weights(np.round(filters / scale), scale)
    row = channels_first(_reshape(quantised, 1, 1, -1, inputs))
    y = ops.convolution(
        row, weights, strides=[1, 1], pads_begin=[0, 0], pads_end=[0, 0], dilations=[1, 1]
    )
    return ops.multiply(_reshape(channels_last(y), 1, -1, outputs), token_scales)


def _reshape(x: Node, *shape: int) -> Node:
    return ops.reshape(x, np.array(shape), special_zero=False)
