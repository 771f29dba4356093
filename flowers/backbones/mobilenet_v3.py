"""MobileNetV3-Large (Howard et al., 2019), with batch norms folded into the convolutions."""

from typing import NamedTuple

from flowers.backbones.architecture import FINAL_POOL, Architecture, Shape
from flowers.backbones.layers import (
    CHANNELS_LAST,
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    apply,
    folded_batch_norm,
)
from flowers.backbones.weights import HubWeights, Tensors
from flowers.system.framework import load_keras
from flowers.system.keras_types import Model, Tensor

_RELU, _HARD_SWISH = "relu", "hard_silu"
_BATCH_NORM_EPSILON = 1e-5
_STEM_WIDTH, _LAST_WIDTH, _FINAL_WIDTH = 16, 960, 1280


class _Block(NamedTuple):
    stored: str
    """Its name among the weights."""
    expanded_width: int
    kernel_side: int
    stride: int
    squeezed_width: int | None
    """That of its squeeze-and-excitation, if it has one."""
    width: int
    activation: str


_BLOCKS = (
    _Block("blocks.0.0", 16, 3, 1, None, 16, _RELU),
    _Block("blocks.1.0", 64, 3, 2, None, 24, _RELU),
    _Block("blocks.1.1", 72, 3, 1, None, 24, _RELU),
    _Block("blocks.2.0", 72, 5, 2, 24, 40, _RELU),
    _Block("blocks.2.1", 120, 5, 1, 32, 40, _RELU),
    _Block("blocks.2.2", 120, 5, 1, 32, 40, _RELU),
    _Block("blocks.3.0", 240, 3, 2, None, 80, _HARD_SWISH),
    _Block("blocks.3.1", 200, 3, 1, None, 80, _HARD_SWISH),
    _Block("blocks.3.2", 184, 3, 1, None, 80, _HARD_SWISH),
    _Block("blocks.3.3", 184, 3, 1, None, 80, _HARD_SWISH),
    _Block("blocks.4.0", 480, 3, 1, 120, 112, _HARD_SWISH),
    _Block("blocks.4.1", 672, 3, 1, 168, 112, _HARD_SWISH),
    _Block("blocks.5.0", 672, 5, 2, 168, 160, _HARD_SWISH),
    _Block("blocks.5.1", 960, 5, 1, 240, 160, _HARD_SWISH),
    _Block("blocks.5.2", 960, 5, 1, 240, 160, _HARD_SWISH),
)


def build(tensors: Tensors, features: str, shape: Shape) -> Model:
    keras, make = load_keras(), _Layers(tensors)
    images = keras.Input((*shape, 3), name="images")
    scale, offset = 1 / (255 * IMAGENET_DEVIATION), -IMAGENET_MEAN / IMAGENET_DEVIATION
    x = keras.layers.Rescaling(scale.tolist(), offset.tolist(), name="scaling")(images)
    x = make.convolution(x, "stem", "conv_stem", "bn1", _STEM_WIDTH, _HARD_SWISH, side=3, stride=2)
    pools = []
    for index, block in enumerate(_BLOCKS):
        x, inner_pool = _inverted_residual(make, x, block, f"block{index}")
        pools += [inner_pool, make.pool(x, f"block{index}_pool")]
    x = make.convolution(
        x, "last_convolution", "blocks.6.0.conv", "blocks.6.0.bn1", _LAST_WIDTH, _HARD_SWISH
    )
    pools.append(make.pool(x, "last_pool"))
    final = make.dense(pools[-1], "final_features", "conv_head", _FINAL_WIDTH, _HARD_SWISH)
    if features == FINAL_POOL:
        return keras.Model(images, final, name="backbone")
    every = keras.layers.Concatenate(name="pools")([*pools, final])
    return keras.Model(images, every, name="backbone")


class _Layers:
    """Makes layers that hold their pretrained weights. `stored` and `norm` name those."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors
        self._layers = load_keras().layers

    def convolution(
        self,
        x: Tensor,
        name: str,
        stored: str,
        norm: str,
        filters: int,
        activation: str | None,
        side: int = 1,
        stride: int = 1,
    ) -> Tensor:
        kernel = self._tensors.take(f"{stored}.weight", filters, x.shape[-1], side, side)
        weights = folded_batch_norm(self._tensors, norm, kernel, _BATCH_NORM_EPSILON)
        layer = self._layers.Conv2D(
            filters,
            side,
            stride,
            activation=activation,
            kernel_initializer="zeros",
            name=name,
            **CHANNELS_LAST,
        )
        return apply(layer, self._padded(x, side, name), weights=weights)

    def depthwise(self, x: Tensor, name: str, norm: str, block: _Block) -> Tensor:
        side = block.kernel_side
        kernel = self._tensors.take(f"{block.stored}.conv_dw.weight", x.shape[-1], 1, side, side)
        kernel, bias = folded_batch_norm(self._tensors, norm, kernel, _BATCH_NORM_EPSILON)
        layer = self._layers.DepthwiseConv2D(
            side,
            block.stride,
            padding="same" if block.stride == 1 else "valid",
            activation=block.activation,
            depthwise_initializer="zeros",
            name=name,
            **CHANNELS_LAST,
        )
        if block.stride > 1:
            x = self._padded(x, side, name)
        return apply(layer, x, weights=[kernel.swapaxes(2, 3), bias])

    def dense(self, x: Tensor, name: str, stored: str, units: int, activation: str) -> Tensor:
        """From a 1x1 convolution that follows a pool."""
        kernel = self._tensors.take(f"{stored}.weight", units, x.shape[-1], 1, 1)
        bias = self._tensors.take(f"{stored}.bias", units)
        layer = self._layers.Dense(units, activation, kernel_initializer="zeros", name=name)
        return apply(layer, x, weights=[kernel[:, :, 0, 0].T, bias])

    def pool(self, x: Tensor, name: str) -> Tensor:
        return self._layers.GlobalAveragePooling2D(name=name, **CHANNELS_LAST)(x)

    def _padded(self, x: Tensor, side: int, name: str) -> Tensor:
        """Evenly, as PyTorch pads. With a stride, Keras's "same" would pad only one side."""
        if side == 1:
            return x
        return self._layers.ZeroPadding2D(side // 2, name=f"{name}_padding", **CHANNELS_LAST)(x)


def _inverted_residual(make: _Layers, x: Tensor, block: _Block, name: str) -> tuple[Tensor, Tensor]:
    """The block's output, and the pool of the wider maps inside it."""
    stored, y = block.stored, x
    if block.expanded_width == x.shape[-1]:  # The first block has no expansion.
        depthwise_norm, projection, projection_norm = "bn1", "conv_pw", "bn2"
    else:
        depthwise_norm, projection, projection_norm = "bn2", "conv_pwl", "bn3"
        y = make.convolution(
            y,
            f"{name}_expand",
            f"{stored}.conv_pw",
            f"{stored}.bn1",
            block.expanded_width,
            block.activation,
        )
    y = make.depthwise(y, f"{name}_depthwise", f"{stored}.{depthwise_norm}", block)
    inner_pool = make.pool(y, f"{name}_inner_pool")
    if block.squeezed_width:
        y = _excite(make, y, inner_pool, f"{stored}.se", block.squeezed_width, name)
    has_shortcut = block.stride == 1 and block.width == x.shape[-1]
    y = make.convolution(
        y,
        f"{name}_project" if has_shortcut else name,
        f"{stored}.{projection}",
        f"{stored}.{projection_norm}",
        block.width,
        activation=None,
    )
    if has_shortcut:
        y = load_keras().layers.Add(name=name)([x, y])
    return y, inner_pool


def _excite(make: _Layers, x: Tensor, pool: Tensor, stored: str, width: int, name: str) -> Tensor:
    """Scale each map by a gate that depends on the pool of all of them."""
    layers, channels = load_keras().layers, x.shape[-1]
    gates = make.dense(pool, f"{name}_reduce", f"{stored}.conv_reduce", width, _RELU)
    gates = make.dense(gates, f"{name}_gates", f"{stored}.conv_expand", channels, "hard_sigmoid")
    gates = layers.Reshape((1, 1, channels), name=f"{name}_gate_maps")(gates)
    return layers.Multiply(name=f"{name}_excite")([x, gates])


MOBILENET_V3_LARGE = Architecture(
    version=1,
    weights=HubWeights(
        "timm/mobilenetv3_large_100.ra_in1k",
        revision="96f46a1c52932f27492dff66c72378eb99b443a7",
        sha256="f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        size=22_058_321,
    ),
    build=build,
    parameters=4_190_000,
    size=224,
    tuning_size=192,
    all_blocks_width=sum(block.expanded_width + block.width for block in _BLOCKS)
    + _LAST_WIDTH
    + _FINAL_WIDTH,
    final_pool_width=_FINAL_WIDTH,
    block_inputs=("images", *(f"block{index}" for index in range(len(_BLOCKS)))),
)
