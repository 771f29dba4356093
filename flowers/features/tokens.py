"""A transformer's layers as OpenVINO nodes, in float32 or with int8 products.

A few tokens are far larger than the others, so no fixed range suits them all. In int8, each token
is rounded on a scale of its own.
"""

from typing import Any

import numpy as np

from flowers.features.vino import channels_first, channels_last, floats, int8_weights, ops

_LAST = np.array([-1])


def dense(layer: Any, x: Any, is_int8: bool) -> Any:
    kernel, bias = layer.get_weights()
    y = _linear(x, kernel, bias, is_int8)
    match name := layer.activation.__name__:
        case "linear":
            return y
        case "gelu":
            return ops.gelu(y, "erf")
    raise NotImplementedError(f"The CPU engine has no translation for {name} after Dense")


def normalise(layer: Any, x: Any) -> Any:
    gamma, beta = layer.get_weights()
    standard = ops.mvn(x, _LAST, True, layer.epsilon, "inside_sqrt")
    return ops.add(ops.multiply(standard, gamma), beta)


def self_attention(layer: Any, x: Any, is_int8: bool) -> Any:
    *projections, out_kernel, out_bias = layer.get_weights()
    heads, depth, width = out_kernel.shape
    kernel = np.concatenate([weight.reshape(width, -1) for weight in projections[::2]], axis=1)
    bias = np.concatenate([weight.ravel() for weight in projections[1::2]])
    parts = ops.split(_linear(x, kernel, bias, is_int8), np.array(-1), 3).outputs()
    by_head, swapped = np.array([1, -1, heads, depth]), np.array([0, 2, 1, 3])
    q, k, v = (ops.transpose(ops.reshape(part, by_head, False), swapped) for part in parts)
    scores = ops.multiply(ops.matmul(q, k, False, True), np.float32(depth**-0.5))
    mixed = ops.matmul(ops.softmax(scores, 3), v, False, False)
    joined = ops.reshape(ops.transpose(mixed, swapped), np.array([1, -1, heads * depth]), False)
    return _linear(joined, out_kernel.reshape(-1, width), out_bias, is_int8)


def _linear(x: Any, kernel: np.ndarray, bias: np.ndarray, is_int8: bool) -> Any:
    y = _int8_product(x, kernel) if is_int8 else ops.matmul(x, floats(kernel.T), False, True)
    return ops.add(y, floats(bias))


def _int8_product(x: Any, kernel: np.ndarray) -> Any:
    extremes = ops.reduce_max(x, _LAST, True), ops.negative(ops.reduce_min(x, _LAST, True))
    peak = ops.maximum(ops.maximum(*extremes), np.float32(1e-6))
    bounds = (np.float32(-128 / 127), np.float32(1)) * 2
    rounded = ops.fake_quantize(ops.multiply(x, ops.divide(np.float32(1), peak)), *bounds, 256)

    # As a 1x1 convolution over a row of tokens: OpenVINO's int8 MatMul is slow on AVX2.
    filters = kernel.T[..., None, None]
    step = np.maximum(np.abs(filters).max(axis=1, keepdims=True), 1e-20) / 127
    row = ops.reshape(rounded, np.array([1, 1, -1, len(kernel)]), False)
    weights = int8_weights(np.round(filters / step), step)
    y = ops.convolution(channels_first(row), weights, [1, 1], [0, 0], [0, 0], [1, 1])
    return ops.multiply(ops.reshape(channels_last(y), np.array([1, -1, len(filters)]), False), peak)
