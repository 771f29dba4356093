"""DINOv2 (Oquab et al., 2023), a vision transformer, in two widths.

It is made only of Keras's own layers, so that a saved model opens without flowers. For that, the
colour normalisation, class token, positions and layer scales are folded into neighbouring weights.
"""

from functools import partial

import numpy as np

from flowers.backbones.architecture import ALL_BLOCKS, Architecture, Shape
from flowers.backbones.layers import CHANNELS_LAST, IMAGENET_DEVIATION, IMAGENET_MEAN, apply
from flowers.backbones.weights import HubWeights, Tensors
from flowers.system.framework import load_keras
from flowers.system.keras_types import Model, Tensor

_DEPTH, _HEAD_WIDTH = 12, 64
_PATCH = 14
_STORED_GRID = 37
"""The weights hold a position for each of this many patches across and down."""
_ZEROS = {"kernel_initializer": "zeros"}  # Drawing random weights would only waste time.


def _build(width: int, tensors: Tensors, features: str, shape: Shape) -> Model:
    keras = load_keras()
    images = keras.Input((*shape, 3), name="images")
    x, pools = _embed(tensors, images, width), []
    for index in range(_DEPTH):
        x = _block(tensors, x, f"encoder.layer.{index}", f"block{index}")
        if features == ALL_BLOCKS or index == _DEPTH - 1:
            pools += _pools(tensors, x, f"block{index}")
    return keras.Model(images, keras.layers.Concatenate(name="pools")(pools), name="backbone")


def _embed(tensors: Tensors, images: Tensor, width: int) -> Tensor:
    """A token for each patch, after a blank one that the bias turns into the class token."""
    layers, (rows, columns) = load_keras().layers, (side // _PATCH for side in images.shape[1:3])
    x = layers.Rescaling(1 / 127.5, offset=-1, name="scaling")(images)
    x = layers.Reshape((rows, _PATCH, columns, 3 * _PATCH), name="strips")(x)
    x = layers.Permute((1, 3, 2, 4), name="squares")(x)
    x = layers.Reshape((rows * columns, -1), name="patches")(x)
    x = layers.ZeroPadding1D((1, 0), name="blank", **CHANNELS_LAST)(x)

    name = "embeddings.patch_embeddings.projection"
    kernel = tensors.take(f"{name}.weight", width, 3, _PATCH, _PATCH).transpose(2, 3, 1, 0)
    kernel = kernel / IMAGENET_DEVIATION[:, None]
    bias = tensors.take(f"{name}.bias", width) + np.einsum("yxcw,c->w", kernel, 0.5 - IMAGENET_MEAN)
    (positions,) = tensors.take("embeddings.position_embeddings", 1, 1 + _STORED_GRID**2, width)
    (token,) = tensors.take("embeddings.cls_token", 1, 1, width)
    down, across = _bicubic(_STORED_GRID, rows), _bicubic(_STORED_GRID, columns)
    stored = positions[1:].reshape(_STORED_GRID, -1, width)
    of_patches = np.einsum("ya,xb,abw->yxw", down, across, stored, optimize=True)
    biases = np.concatenate([positions[:1] + token, of_patches.reshape(-1, width) + bias])
    # Never trained, since its bias holds for one size of image.
    layer = layers.EinsumDense(
        "btp,pw->btw", biases.shape, bias_axes="tw", trainable=False, name="embedding", **_ZEROS
    )
    return apply(layer, x, weights=[kernel.reshape(-1, width) / 2, biases])


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix of the resize that DINOv2 gives its positions: a = -0.75, and edges repeat."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    gap = np.abs(centres - taps)
    near, far = (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (gap - 1) * (gap - 2) ** 2
    chosen = np.eye(old)[taps.clip(0, old - 1)]
    return np.einsum("nt,nto->no", np.where(gap <= 1, near, far), chosen)


def _block(tensors: Tensors, x: Tensor, stored: str, name: str) -> Tensor:
    layers, width = load_keras().layers, x.shape[-1]
    by_head = (width // _HEAD_WIDTH, _HEAD_WIDTH)

    def linear(part: str, inputs: int, outputs: int, scale: str = "") -> list[np.ndarray]:
        """A kernel and a bias, with the layer scale that follows them folded in."""
        factor = tensors.take(f"{stored}.{scale}.lambda1", outputs) if scale else 1
        kernel = tensors.take(f"{stored}.{part}.weight", outputs, inputs).T
        return [kernel * factor, tensors.take(f"{stored}.{part}.bias", outputs) * factor]

    weights = [
        weight.reshape(*weight.shape[:-1], *by_head)
        for part in ("query", "key", "value")
        for weight in linear(f"attention.attention.{part}", width, width)
    ]
    kernel, bias = linear("attention.output.dense", width, width, "layer_scale1")
    attention = layers.MultiHeadAttention(*by_head, name=f"{name}_attention", **_ZEROS)
    y = _normalise(tensors, x, f"{stored}.norm1", f"{name}_norm1")
    y = apply(attention, y, y, weights=[*weights, kernel.reshape(*by_head, width), bias])
    x = layers.Add(name=f"{name}_attended")([x, y])

    widen = layers.Dense(4 * width, "gelu", name=f"{name}_widen", **_ZEROS)
    narrow = layers.Dense(width, name=f"{name}_narrow", **_ZEROS)
    y = _normalise(tensors, x, f"{stored}.norm2", f"{name}_norm2")
    y = apply(widen, y, weights=linear("mlp.fc1", width, 4 * width))
    y = apply(narrow, y, weights=linear("mlp.fc2", 4 * width, width, "layer_scale2"))
    return layers.Add(name=name)([x, y])


def _normalise(tensors: Tensors, x: Tensor, stored: str, name: str) -> Tensor:
    weights = [tensors.take(f"{stored}.{part}", x.shape[-1]) for part in ("weight", "bias")]
    layer = load_keras().layers.LayerNormalization(epsilon=1e-6, name=name)
    return apply(layer, x, weights=weights)


def _pools(tensors: Tensors, x: Tensor, name: str) -> list[Tensor]:
    """The class token, and the mean of the patches' tokens."""
    layers = load_keras().layers
    x = _normalise(tensors, x, "layernorm", f"{name}_norm")
    patches = x.shape[1] - 1
    pools = []
    for part, cropping in (("class", (0, patches)), ("patches", (1, 0))):
        tokens = layers.Cropping1D(cropping, name=f"{name}_{part}")(x)
        pool = layers.GlobalAveragePooling1D(name=f"{name}_{part}_pool", **CHANNELS_LAST)
        pools.append(pool(tokens))
    return pools


def _architecture(
    width: int, parameters: int, way_to_unrelated: float, weights: HubWeights
) -> Architecture:
    return Architecture(
        version=1,
        weights=weights,
        build=partial(_build, width),
        parameters=parameters,
        size=224,
        smallest_side=2 * _PATCH,
        side_step=_PATCH,
        tuning_size=168,
        all_blocks_width=_DEPTH * 2 * width,
        final_pool_width=2 * width,
        block_inputs=("embedding", *(f"block{index}" for index in range(_DEPTH - 1))),
        way_to_unrelated=way_to_unrelated,
        is_translated=True,
    )


DINOV2_SMALL = _architecture(
    width=384,
    parameters=21_630_000,
    way_to_unrelated=0.4,
    weights=HubWeights(
        "facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        size=88_249_960,
    ),
)
DINOV2_BASE = _architecture(
    width=768,
    parameters=85_720_000,
    way_to_unrelated=0.5,
    weights=HubWeights(
        "facebook/dinov2-base",
        revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        size=346_345_912,
    ),
)
