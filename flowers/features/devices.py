"""Finds out whether there is a GPU that Keras can use, and picks the engine."""

import os
import shutil
import sys
from pathlib import Path

from flowers import console
from flowers.backbones import Backbone
from flowers.errors import FlowersError
from flowers.features.cpu import cpu_engine
from flowers.features.engine import Engine
from flowers.features.gpu import gpu_engine
from flowers.framework import load_keras, load_tensorflow

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_CUDA_REMEDIES = {
    "tensorflow": 'TensorFlow lacks its CUDA libraries. In the clone, run: pip install ".[gpu]"',
    "jax": 'JAX lacks its CUDA plugin. Run: pip install "jax[cuda12]"',
    "torch": "this build of PyTorch lacks CUDA, or needs a newer driver. Install one that fits",
}


def choose_engine(backbone: Backbone, precision: str, device: str) -> Engine:
    # Asking Keras takes seconds, so `auto` asks only where the machine shows signs of a GPU.
    if device == "gpu" or (device == "auto" and (_has_driver() or _has_nvidia_card())):
        if name := _usable_gpu():
            return gpu_engine(backbone, precision, name)
        if device == "gpu":
            raise FlowersError(
                f"device=gpu, but no GPU is usable: {_why_unusable()}. "
                "To run on the CPU, use device=auto."
            )
        console.warn(f"This machine has a GPU that can't be used: {_why_unusable()}.")
    return cpu_engine(backbone, precision)


def _has_driver() -> bool:
    return bool(shutil.which("nvidia-smi") or shutil.which("rocm-smi"))


def _has_nvidia_card() -> bool:
    return any(
        (device / "vendor").read_text().startswith(_NVIDIA_VENDOR)
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in _PCI_DEVICES.glob("*")
    )


def _usable_gpu() -> str | None:
    backend = load_keras().backend.backend()
    if backend == "tensorflow":
        config = load_tensorflow().config
        gpus = config.get_visible_devices("GPU")
        details = [config.experimental.get_device_details(gpu) for gpu in gpus]
        return details[0].get("device_name", "GPU") if details else None
    if backend == "jax":
        import jax

        return jax.devices()[0].device_kind if jax.default_backend() == "gpu" else None
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def _why_unusable() -> str:
    backend = load_keras().backend.backend()
    if not _has_driver():
        if _has_nvidia_card():
            return "its NVIDIA driver is missing. Install that, then the gpu extra of flowers"
        return "this machine shows no NVIDIA card or driver"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it. Unset that"
    if not shutil.which("nvidia-smi"):
        return f"an AMD card needs the ROCm build of {backend}. Install that"
    if backend == "tensorflow" and sys.platform == "win32":
        return (
            "TensorFlow has no GPU build for Windows. "
            "Install PyTorch with CUDA and set KERAS_BACKEND=torch, or use WSL2"
        )
    return _CUDA_REMEDIES[backend]
