"""One small convolution on the GPU. This runs as a child process, since a failure may kill it.

It prints the GPU's name, or nothing if Keras sees no GPU.
"""

import os

import numpy as np

from flowers.system import framework, process


def main() -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "1"  # The library's warnings may hold the reason.
    process.take_gpu_memory_gradually()
    name = _visible_gpu()
    if name:
        convolve()
        print(name)


def convolve() -> None:
    """Use cuDNN, cuBLAS and one of the library's own kernels, since each can be at fault."""
    ops = framework.load_keras().ops
    maps = ops.conv(ops.ones((1, 8, 8, 8)), ops.ones((3, 3, 8, 8)), data_format="channels_last")
    sums = ops.matmul(ops.reshape(ops.relu(maps), (-1, 8)), ops.ones((8, 8)))
    same = ops.power(ops.sqrt(sums), ops.full((), 2.0))  # These may need CUDA's libdevice.
    if not np.allclose(ops.convert_to_numpy(same), 3 * 3 * 8 * 8, rtol=1e-3):
        raise ArithmeticError("a convolution gave wrong numbers")


def _visible_gpu() -> str | None:
    if framework.backend() == "tensorflow":
        config = framework.load_tensorflow().config
        gpus = config.get_visible_devices("GPU")
        details = [config.experimental.get_device_details(gpu) for gpu in gpus]
        return details[0].get("device_name", "GPU") if details else None
    if framework.backend() == "jax":
        import jax

        return jax.devices()[0].device_kind if jax.default_backend() == "gpu" else None
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


if __name__ == "__main__":
    main()
