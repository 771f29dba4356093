"""The CPU engine: OpenVINO, with one single-threaded stream for each core."""

from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from flowers.backbones.architecture import Backbone
from flowers.engines.engine import FLOAT32, INT8, Engine, Network
from flowers.engines.openvino.runtime import CONVERTER_REPORTS_USAGE, TRUE_FLOAT32, openvino, ops
from flowers.errors import CantConvert
from flowers.system import cache_folder, console, forks, framework

_VERSION = 2
_STORED_VERSION = 1
"""Raised when an engine's folder changes, though its features don't."""
_COMPILED, _PRECISION, _REFUSAL = "engine.bin", "precision.txt", "refusal.txt"
_REQUESTS_A_CORE = 2  # So that each stream has its next image waiting.
_ANY_CORE = {"ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False}


def openvino_engine(backbone: Backbone, precision: str, cores: int) -> Engine:
    """`precision` is "auto" or "float32". Raises `CantConvert` if OpenVINO can't run the model.

    The engine is built now unless it is cached, since only building it tells its precision.
    """
    wanted = INT8 if precision == "auto" and backbone.is_translated else FLOAT32
    core = openvino.Core()
    forks.never_free_in_a_child(core)
    converter = (framework.backend(), CONVERTER_REPORTS_USAGE)  # What decides which can be used.
    folder = cache_folder.cached_folder(
        "engines",
        f"{backbone.identity.name}-{wanted}",
        (backbone.identity, _VERSION, _STORED_VERSION, _runtime(core), converter),
        partial(_build_into, backbone, wanted),
    )
    if (folder / _REFUSAL).exists():
        raise CantConvert((folder / _REFUSAL).read_text())
    start_once = cache(partial(_start, core, folder / _COMPILED, cores))
    return Engine(
        backbone,
        device="cpu",
        hardware=console.count(cores, "core"),
        name="openvino",
        precision=(folder / _PRECISION).read_text(),
        version=_VERSION,
        start=lambda images: start_once(),
        threads=_REQUESTS_A_CORE * cores,
    )


def _start(core: openvino.Core, path: Path, cores: int) -> Network:
    options = {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores, **_ANY_CORE, **TRUE_FLOAT32}
    compiled = core.import_model(path.read_bytes(), "CPU", options)
    idle: SimpleQueue[openvino.InferRequest] = SimpleQueue()
    for _ in range(_REQUESTS_A_CORE * cores):
        idle.put(compiled.create_infer_request())

    def network(images: list[np.ndarray]) -> np.ndarray:
        request = idle.get()
        try:
            return np.concatenate([request.infer(image[None])[0] for image in images])
        finally:
            idle.put(request)

    forks.never_free_in_a_child(network)
    return network


def _runtime(core: openvino.Core) -> str:
    """The release and instruction set that compiled code is bound to. Only a model tells them."""
    number = ops.parameter([1], np.float32)
    compiled = core.compile_model(openvino.Model([number], [number]), "CPU")
    return compiled.get_property("RUNTIME_REQUIREMENTS")


def _build_into(backbone: Backbone, precision: str, folder: Path) -> None:
    """The engine is stored compiled, which halves the time that it takes to start."""
    from flowers.engines.openvino.building import build  # A cached engine needs none of that.

    try:
        compiled = build(backbone, precision)
    except CantConvert as reason:
        (folder / _REFUSAL).write_text(str(reason))
        return
    (folder / _COMPILED).write_bytes(compiled.model.export_model().getbuffer())
    (folder / _PRECISION).write_text(compiled.precision)
