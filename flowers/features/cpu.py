"""The CPU engine: OpenVINO, with one single-threaded stream for each core."""

from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from flowers import cache_folder, console
from flowers.backbones import Backbone
from flowers.features.engine import Engine, Network
from flowers.parallel import usable_cores

_VERSION = 2
_REQUESTS_A_CORE = 2  # So that each stream has its next image waiting.
_FILE = "engine.bin"
_ANY_CORE = {"ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False}


def cpu_engine(backbone: Backbone, precision: str, cores: int | None = None) -> Engine:
    precision = "int8" if precision == "auto" else precision
    cores = cores or usable_cores()
    return Engine(
        backbone,
        device="cpu",
        hardware=console.count(cores, "core"),
        name="openvino",
        precision=precision,
        version=_VERSION,
        batch_size=1,
        threads=_REQUESTS_A_CORE * cores,
        start=cache(partial(_start, backbone, precision, cores)),
    )


def _start(backbone: Backbone, precision: str, cores: int) -> Network:
    from flowers.features.vino import TRUE_FLOAT32, openvino

    core = openvino.Core()
    folder = cache_folder.cached_folder(
        "engines",
        f"{backbone.identity.name}-{precision}",
        (backbone.identity, _VERSION, _runtime(core)),
        partial(_convert, core, backbone, precision),
    )
    options = {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores, **_ANY_CORE, **TRUE_FLOAT32}
    compiled = core.import_model((folder / _FILE).read_bytes(), "CPU", options)
    idle: SimpleQueue[Any] = SimpleQueue()
    for _ in range(_REQUESTS_A_CORE * cores):
        idle.put(compiled.create_infer_request())

    def network(images: list[np.ndarray]) -> np.ndarray:
        request = idle.get()
        try:
            return np.concatenate([request.infer(image[None])[0] for image in images])
        finally:
            idle.put(request)

    return network


def _runtime(core: Any) -> str:
    """The release and instruction set that compiled code is bound to. Only a model tells them."""
    from flowers.features.vino import openvino, ops

    number = ops.parameter([1], np.float32)
    compiled = core.compile_model(openvino.Model([number], [number]), "CPU")
    return compiled.get_property("RUNTIME_REQUIREMENTS")


def _convert(core: Any, backbone: Backbone, precision: str, folder: Path) -> None:
    """Stored compiled, which halves the time that it takes to start."""
    from flowers.features.calibration import calibrate
    from flowers.features.graph import Graph
    from flowers.features.vino import TRUE_FLOAT32

    console.say(f"Preparing the {precision} engine, once for this network.")
    model = backbone.build()
    graph = Graph(model, calibrate(model) if precision == "int8" else None)
    compiled = core.compile_model(graph.model(graph.features), "CPU", TRUE_FLOAT32)
    (folder / _FILE).write_bytes(compiled.export_model().getbuffer())
