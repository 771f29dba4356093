"""Why a GPU can't be used, and what to do. `log` is what the probe wrote to standard error."""

import os
import re
import shutil
import sys

from flowers.system import framework

_TELLING_LINE = re.compile(
    r"error|fail|cannot|could not|couldn't|not compatible|not support|too old|falling back", re.I
)
_NOT_A_REASON = re.compile(r"round-off errors|Unable to register cu|^\s")
_LINES_QUOTED, _LONGEST_LINE = 3, 400
# For each backend: how the name of its CUDA package begins, and how to get that.
_CUDA_PACKAGES = {
    "tensorflow": ("nvidia_cudnn_cu12", 'In the clone, run: pip install ".[gpu]"'),
    "jax": ("jax_cuda", 'Run: pip install "jax[cuda12]"'),
    "torch": ("nvidia_cudnn", "Install a build of PyTorch that has CUDA."),
}
_MISMATCH = (
    "Its libraries may not fit this card or driver. Update the driver, or try another "
    "KERAS_BACKEND. device=gpu tries the card again."
)


def no_driver(has_card: bool) -> str:
    if has_card:
        return "Its NVIDIA driver is missing. Install that, then the gpu extra of flowers."
    return "This machine shows no NVIDIA card or driver."


def in_use(log: str) -> str:
    return f"It is full or busy.{_quoted(log)}\nStop other programs on it."


def failed(log: str, exit_code: int) -> str:
    how = f"was killed by signal {-exit_code}" if exit_code < 0 else "failed"
    return f"A small convolution on it {how}.{_quoted(log)}\n{_MISMATCH}"


def unseen(log: str, installed_libraries: list[str]) -> str:
    """The machine has a driver, and the backend sees no GPU."""
    backend = framework.backend()
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it. Unset that."
    if not shutil.which("nvidia-smi"):
        return f"An AMD card needs the ROCm build of {backend}. Install that."
    if backend == "tensorflow" and sys.platform == "win32":
        return (
            "TensorFlow has no GPU build for Windows. "
            "Install PyTorch with CUDA and set KERAS_BACKEND=torch, or use WSL2."
        )
    package, how_to_install = _CUDA_PACKAGES[backend]
    if any(name.startswith(package) for name in installed_libraries):
        return f"{backend} doesn't see it.{_quoted(log)}\n{_MISMATCH}"
    return f"{backend} lacks its CUDA libraries.{_quoted(log)}\n{how_to_install}"


def _quoted(log: str) -> str:
    """The library's own last words on the matter, each on a line of its own."""
    lines = [line for line in log.splitlines() if line and not _NOT_A_REASON.search(line)]
    telling = [line for line in lines if _TELLING_LINE.search(line)] or lines[-1:]
    return "".join(f"\n  {line[:_LONGEST_LINE]}" for line in telling[-_LINES_QUOTED:])
