"""Finds out whether there is a GPU that Keras can use."""

import os
import shutil
import sys
from pathlib import Path

from flowers.system import framework
from flowers.system.framework import load_tensorflow

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_CUDA_REMEDIES = {
    "tensorflow": 'TensorFlow lacks its CUDA libraries. In the clone, run: pip install ".[gpu]"',
    "jax": 'JAX lacks its CUDA plugin. Run: pip install "jax[cuda12]"',
    "torch": "this build of PyTorch lacks CUDA, or needs a newer driver. Install one that fits",
}


def is_listed() -> bool:
    """Whether the machine shows signs of a GPU. Unlike asking Keras, this takes no time."""
    return _has_driver() or _has_nvidia_card()


def _has_driver() -> bool:
    return bool(shutil.which("nvidia-smi") or shutil.which("rocm-smi"))


def _has_nvidia_card() -> bool:
    return any(
        (device / "vendor").read_text().startswith(_NVIDIA_VENDOR)
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in _PCI_DEVICES.glob("*")
    )


def usable_gpu() -> str | None:
    """The name of the first GPU that Keras sees, if any."""
    backend = framework.backend()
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


def why_unusable() -> str:
    backend = framework.backend()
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
