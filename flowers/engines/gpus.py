"""Finds out whether there is a GPU that works, and remembers the answer."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from flowers.engines import gpu_advice, memory
from flowers.system import cache_folder, console, framework, process, storage

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_PROBE = (sys.executable, "-P", "-m", "flowers.engines.gpu_probe")
_PROBE_SECONDS = 180
_LIBRARIES = ("keras", "tensorflow", "jax", "torch", "nvidia")
_VARIABLES = ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "XLA_FLAGS", "JAX_PLATFORMS")
_VERDICT = "verdict.json"


@dataclass(frozen=True)
class Verdict:
    name: str | None = None
    """The GPU's, if it works."""
    problem: str = ""
    """Otherwise the reason, in sentences, with the remedy."""


def is_listed() -> bool:
    """Whether the machine shows signs of a GPU. Unlike trying it, this takes no time."""
    return _has_driver() or _has_nvidia_card()


def verdict(retry_failure: bool = False) -> Verdict:
    """It is remembered until the cards, the driver or the libraries change."""
    if not _has_driver() and not retry_failure:
        return Verdict(problem=gpu_advice.no_driver(_has_nvidia_card()))
    folder = cache_folder.free_folder("devices", framework.backend(), _setup())
    with suppress(OSError, ValueError, TypeError):
        remembered = Verdict(**json.loads((folder / _VERDICT).read_bytes()))
        if remembered.name or not retry_failure:
            return remembered
    found, is_lasting = _try_in_a_child()
    if is_lasting:
        storage.write_json(folder / _VERDICT, asdict(found))
    return found


def leave_alone() -> None:
    """Hide the GPUs, if the process is our own and Keras hasn't seen them yet.

    TensorFlow and JAX take memory on every card that they see, whichever device computes.
    """
    if process.is_owned() and "keras" not in sys.modules and is_listed():
        os.environ.update(CUDA_VISIBLE_DEVICES="-1", HIP_VISIBLE_DEVICES="-1", JAX_PLATFORMS="cpu")


def keep_compiled_code() -> None:
    """Have XLA keep it between runs. That is a setting of the process, read as Keras starts."""
    if not process.is_owned() or "keras" in sys.modules:
        return
    folder = cache_folder.free_folder("compiled", framework.backend(), _setup())
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    flag, flags = "--tf_xla_persistent_cache_directory", os.environ.get("TF_XLA_FLAGS", "")
    if flag not in flags:
        os.environ["TF_XLA_FLAGS"] = f"{flags} {flag}='{folder}'".strip()


def _try_in_a_child() -> tuple[Verdict, bool]:
    """The verdict, and whether it will last. A card that is full or stuck may work next time."""
    console.say("Trying the GPU, once for this setup.")
    # It imports what this process does, and nothing that merely lies in the working folder.
    search_path = os.pathsep.join(sys.path)
    environment = {**os.environ, "KERAS_BACKEND": framework.backend(), "PYTHONPATH": search_path}
    try:
        child = subprocess.run(
            _PROBE, env=environment, capture_output=True, errors="replace", timeout=_PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Verdict(problem=f"It didn't finish a convolution in {_PROBE_SECONDS} s."), False
    if child.returncode == 0 and child.stdout.strip():
        return Verdict(name=child.stdout.strip().splitlines()[-1]), True
    if memory.tells_of_full_memory(child.stderr) or "busy" in child.stderr:
        return Verdict(problem=gpu_advice.in_use(child.stderr)), False
    if child.returncode:
        return Verdict(problem=gpu_advice.failed(child.stderr, child.returncode)), True
    if not _has_driver():
        return Verdict(problem=gpu_advice.no_driver(_has_nvidia_card())), False
    return Verdict(problem=gpu_advice.unseen(child.stderr, _installed_libraries())), True


def _setup() -> tuple[object, ...]:
    """All that may decide whether the GPU works."""
    variables = [os.environ.get(name) for name in _VARIABLES]
    return _cards_and_driver(), _installed_libraries(), variables, sys.executable


def _cards_and_driver() -> str:
    tool = shutil.which("nvidia-smi")
    if tool:
        query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
        with suppress(OSError, subprocess.TimeoutExpired):
            return subprocess.run(query, capture_output=True, errors="replace", timeout=20).stdout
    return ""


def _installed_libraries() -> list[str]:
    """Such as "nvidia_cudnn_cu12-9.10.2.21". Reading the folders' names takes no time."""
    found = (path.stem.lower() for folder in sys.path for path in Path(folder).glob("*.dist-info"))
    return sorted(name for name in found if name.startswith(_LIBRARIES))


def _has_driver() -> bool:
    return bool(shutil.which("nvidia-smi") or shutil.which("rocm-smi"))


def _has_nvidia_card() -> bool:
    return any(
        (device / "vendor").read_text().startswith(_NVIDIA_VENDOR)
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in _PCI_DEVICES.glob("*")
    )
