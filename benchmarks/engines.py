"""Milliseconds an image on one core, by flowers's translator and by OpenVINO's converter."""

import time
from argparse import Namespace

from benchmarks.harness import machine, settings_for
from flowers.backbones import ARCHITECTURES, open_backbone
from flowers.data.images.decode import decode
from flowers.errors import CantConvert

IMAGES = 40


def main(options: Namespace) -> None:
    from flowers.engines.openvino.converter import convert
    from flowers.engines.openvino.ranges import measure_ranges
    from flowers.engines.openvino.runtime import TRUE_FLOAT32, openvino
    from flowers.engines.openvino.translator import translate

    routes = {
        "translated to int8": lambda model: translate(model, measure_ranges(model)),
        "translated to float32": translate,
        "converted to float32": convert,
    }
    one_core = {"INFERENCE_NUM_THREADS": 1, **TRUE_FLOAT32}
    paths = sorted(options.photos.glob("*/*.jpg"))[:IMAGES]
    print(machine())
    for name in ARCHITECTURES:
        backbone = open_backbone(settings_for(options.photos, f"model={name}").model)
        model = backbone.build()
        images = [decode(path.read_bytes(), backbone.identity.shape)[None] for path in paths]
        for route, make_graph in routes.items():
            try:
                compiled = openvino.Core().compile_model(make_graph(model), "CPU", one_core)
            except CantConvert as reason:
                print(f"{name:14} {route:22} declined: {reason}")
                continue
            compiled(images[0])
            start = time.perf_counter()
            for image in images:
                compiled(image)
            print(f"{name:14} {route:22} {1000 * (time.perf_counter() - start) / len(images):.1f}")
