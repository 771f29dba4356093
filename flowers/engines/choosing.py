"""Picks the engine for a device."""

from importlib.util import find_spec

from flowers.backbones.architecture import Backbone
from flowers.engines import gpus
from flowers.engines.engine import Engine
from flowers.engines.keras_engine import keras_engine
from flowers.errors import CantConvert, FlowersError
from flowers.system import console, forks
from flowers.system.parallel import usable_cores


def choose_engine(backbone: Backbone, precision: str, device: str) -> Engine:
    """`precision` is "auto" or "float32", and `device` is "auto", "cpu" or "gpu"."""
    if device == "gpu" or (device == "auto" and gpus.is_listed()):
        verdict = gpus.verdict(retry_failure=device == "gpu")
        if verdict.name:
            gpus.keep_compiled_code()
            return keras_engine(backbone, precision, "gpu", verdict.name)
        if device == "gpu":
            raise FlowersError(
                f"device=gpu, but no GPU is usable. {verdict.problem}\n"
                "To run on the CPU, use device=auto."
            )
        console.warn(f"Using the CPU, since this machine's GPU can't be used. {verdict.problem}")
    gpus.leave_alone()
    return cpu_engine(backbone, precision)


def cpu_engine(backbone: Backbone, precision: str, cores: int | None = None) -> Engine:
    """OpenVINO where it can run the backbone, and otherwise Keras itself."""
    cores = cores or usable_cores()
    if has_openvino():
        forks.require_not_inherited("openvino")
        from flowers.engines.openvino.cpu_engine import openvino_engine

        try:
            return openvino_engine(backbone, precision, cores)
        except CantConvert as reason:
            console.say(f"Keras itself runs this network, which is slower: {reason}.")
    return keras_engine(backbone, precision, "cpu", console.count(cores, "core"))


def has_openvino() -> bool:
    """A GPU server that was set up by hand may lack it."""
    return find_spec("openvino") is not None
