"""InceptionV3 (Szegedy et al., 2015), with batch norms folded into the convolutions."""

import numpy as np

from flowers.backbones.architecture import FINAL_POOL, Architecture, Shape
from flowers.backbones.layers import CHANNELS_LAST, apply, folded_batch_norm
from flowers.backbones.weights import HubWeights, Tensors
from flowers.system.framework import load_keras
from flowers.system.keras_types import Model, Tensor

_BATCH_NORM_EPSILON = 1e-3
_ROW_3, _COLUMN_3, _ROW_7, _COLUMN_7 = (1, 3), (3, 1), (1, 7), (7, 1)


def build(tensors: Tensors, features: str, shape: Shape) -> Model:
    keras = load_keras()
    images = keras.Input((*shape, 3), name="images")
    x = keras.layers.Rescaling(1 / 127.5, offset=-1, name="scaling")(images)
    x = _stem(_Block(tensors, ""), x)
    pools = []
    for name, wiring, *widths in (
        ("Mixed_5b", _block_35, 32),
        ("Mixed_5c", _block_35, 64),
        ("Mixed_5d", _block_35, 64),
        ("Mixed_6a", _reduction_to_17),
        ("Mixed_6b", _block_17, 128),
        ("Mixed_6c", _block_17, 160),
        ("Mixed_6d", _block_17, 160),
        ("Mixed_6e", _block_17, 192),
        ("Mixed_7a", _reduction_to_8),
        ("Mixed_7b", _block_8),
        ("Mixed_7c", _block_8),
    ):
        branches = wiring(_Block(tensors, f"{name}."), x, *widths)
        x = keras.layers.Concatenate(name=name)(branches)
        pools.append(keras.layers.GlobalAveragePooling2D(name=f"{name}_pool", **CHANNELS_LAST)(x))
    if features == FINAL_POOL:
        return keras.Model(images, pools[-1], name="backbone")
    return keras.Model(images, keras.layers.Concatenate(name="pools")(pools), name="backbone")


class _Block:
    """Makes the layers of one block, each holding its pretrained weights."""

    def __init__(self, tensors: Tensors, prefix: str) -> None:
        self._tensors, self._stored = tensors, prefix
        self._prefix = prefix.replace(".", "_")  # PyTorch refuses dots in a name.
        self._layers = load_keras().layers

    def conv(
        self,
        x: Tensor,
        name: str,
        filters: int,
        size: int | tuple[int, int] = 1,
        stride: int = 1,
        padded: bool = True,
    ) -> Tensor:
        padding = "same" if padded and stride == 1 else "valid"
        layer = self._layers.Conv2D(
            filters, size, stride, padding, activation="relu", **self._options(name)
        )
        return apply(layer, x, weights=self._folded(name, filters, x.shape[-1], layer.kernel_size))

    def pooled(self, x: Tensor, filters: int) -> Tensor:
        """A 3x3 average that counts its padding, then a 1x1 convolution.

        The two commute, and averaging second is cheaper. Keras's pooling leaves the padding out,
        so a constant depthwise kernel takes the average.
        """
        kernel, bias = self._folded("branch_pool", filters, x.shape[-1], (1, 1))
        narrow = self._layers.Conv2D(filters, 1, use_bias=False, **self._options("branch_pool"))
        average = self._layers.DepthwiseConv2D(
            3,
            padding="same",
            activation="relu",
            depthwise_initializer="zeros",
            trainable=False,
            name=f"{self._prefix}average",
            **CHANNELS_LAST,
        )
        x = apply(narrow, x, weights=[kernel])
        return apply(average, x, weights=[np.full((3, 3, filters, 1), 1 / 9), bias])

    def max_pool(self, x: Tensor, name: str = "max_pool") -> Tensor:
        return self._layers.MaxPooling2D(3, 2, name=self._prefix + name, **CHANNELS_LAST)(x)

    def _options(self, name: str) -> dict[str, str]:
        return {"name": self._prefix + name, "kernel_initializer": "zeros", **CHANNELS_LAST}

    def _folded(
        self, name: str, filters: int, inputs: int, size: tuple[int, int]
    ) -> list[np.ndarray]:
        name = self._stored + name
        kernel = self._tensors.take(f"{name}.conv.weight", filters, inputs, *size)
        return folded_batch_norm(self._tensors, f"{name}.bn", kernel, _BATCH_NORM_EPSILON)


def _stem(block: _Block, x: Tensor) -> Tensor:
    x = block.conv(x, "Conv2d_1a_3x3", 32, 3, stride=2)
    x = block.conv(x, "Conv2d_2a_3x3", 32, 3, padded=False)
    x = block.conv(x, "Conv2d_2b_3x3", 64, 3)
    x = block.max_pool(x, "Pool1")
    x = block.conv(x, "Conv2d_3b_1x1", 80)
    x = block.conv(x, "Conv2d_4a_3x3", 192, 3, padded=False)
    return block.max_pool(x, "Pool2")


def _block_35(block: _Block, x: Tensor, pooled_filters: int) -> list[Tensor]:
    wide = block.conv(x, "branch5x5_1", 48)
    wide = block.conv(wide, "branch5x5_2", 64, 5)
    deep = block.conv(x, "branch3x3dbl_1", 64)
    deep = block.conv(deep, "branch3x3dbl_2", 96, 3)
    deep = block.conv(deep, "branch3x3dbl_3", 96, 3)
    return [block.conv(x, "branch1x1", 64), wide, deep, block.pooled(x, pooled_filters)]


def _reduction_to_17(block: _Block, x: Tensor) -> list[Tensor]:
    deep = block.conv(x, "branch3x3dbl_1", 64)
    deep = block.conv(deep, "branch3x3dbl_2", 96, 3)
    deep = block.conv(deep, "branch3x3dbl_3", 96, 3, stride=2)
    return [block.conv(x, "branch3x3", 384, 3, stride=2), deep, block.max_pool(x)]


def _block_17(block: _Block, x: Tensor, filters: int) -> list[Tensor]:
    wide = block.conv(x, "branch7x7_1", filters)
    wide = block.conv(wide, "branch7x7_2", filters, _ROW_7)
    wide = block.conv(wide, "branch7x7_3", 192, _COLUMN_7)
    deep = block.conv(x, "branch7x7dbl_1", filters)
    deep = block.conv(deep, "branch7x7dbl_2", filters, _COLUMN_7)
    deep = block.conv(deep, "branch7x7dbl_3", filters, _ROW_7)
    deep = block.conv(deep, "branch7x7dbl_4", filters, _COLUMN_7)
    deep = block.conv(deep, "branch7x7dbl_5", 192, _ROW_7)
    return [block.conv(x, "branch1x1", 192), wide, deep, block.pooled(x, 192)]


def _reduction_to_8(block: _Block, x: Tensor) -> list[Tensor]:
    short = block.conv(x, "branch3x3_1", 192)
    short = block.conv(short, "branch3x3_2", 320, 3, stride=2)
    deep = block.conv(x, "branch7x7x3_1", 192)
    deep = block.conv(deep, "branch7x7x3_2", 192, _ROW_7)
    deep = block.conv(deep, "branch7x7x3_3", 192, _COLUMN_7)
    deep = block.conv(deep, "branch7x7x3_4", 192, 3, stride=2)
    return [short, deep, block.max_pool(x)]


def _block_8(block: _Block, x: Tensor) -> list[Tensor]:
    short = block.conv(x, "branch3x3_1", 384)
    deep = block.conv(x, "branch3x3dbl_1", 448)
    deep = block.conv(deep, "branch3x3dbl_2", 384, 3)
    return [
        block.conv(x, "branch1x1", 320),
        block.conv(short, "branch3x3_2a", 384, _ROW_3),
        block.conv(short, "branch3x3_2b", 384, _COLUMN_3),
        block.conv(deep, "branch3x3dbl_3a", 384, _ROW_3),
        block.conv(deep, "branch3x3dbl_3b", 384, _COLUMN_3),
        block.pooled(x, 192),
    ]


INCEPTION_V3 = Architecture(
    version=1,
    weights=HubWeights(
        "timm/inception_v3.tv_in1k",
        revision="393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        sha256="9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
        size=95_533_832,
    ),
    build=build,
    parameters=21_781_000,
    size=299,
    smallest_side=75,
    tuning_size=203,
    all_blocks_width=10_048,
    final_pool_width=2_048,
    block_inputs=(
        *("images", "Pool2", "Mixed_5b", "Mixed_5c", "Mixed_5d", "Mixed_6a"),
        *("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e", "Mixed_7a", "Mixed_7b"),
    ),
    is_translated=True,
)
