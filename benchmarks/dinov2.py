"""DINOv2, from JPEGs to features, beside transformers."""

import time
from argparse import ArgumentParser, Namespace

from benchmarks.harness import PEERS, machine, peers_python, timed, verdict
from flowers.backbones import ARCHITECTURES, open_backbone, weights
from flowers.data.sources.opening import open_source
from flowers.engines.choosing import cpu_engine
from flowers.engines.computing import compute
from flowers.settings import DataSettings, ModelSettings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--images", type=int, default=400, help="how many are timed")
    parser.add_argument("--model", default="dinov2", choices=("dinov2", "dinov2_base"))


def main(options: Namespace) -> None:
    python = peers_python()
    print(machine())
    architecture = ARCHITECTURES[options.model]
    samples = open_source(str(options.photos), DataSettings()).labelled
    engine = cpu_engine(open_backbone(ModelSettings(options.model, None, "auto", "auto")), "auto")
    for number in (8, options.images):  # The first warms up.
        start = time.perf_counter()
        list(compute(samples[:number], engine))
    speed = options.images / (time.perf_counter() - start)
    print(f"flowers {speed:.1f} images/s")

    recipe = (python, PEERS / "transformers_features.py", options.photos)
    weights_file, _ = weights.locate(architecture.weights, None)
    width = architecture.final_pool_width // 2
    # bfloat16 is the faster where the processor has it, and far slower where it is emulated.
    is_native = "avx512_bf16" in machine()
    for dtype, number in (
        ("float32", options.images),
        ("bfloat16", options.images if is_native else 16),
    ):
        peer = float(timed(*recipe, weights_file, width, dtype, number).output.split()[-1])
        verdict(f"Speed over transformers in {dtype} ({peer:.1f}/s)", speed / peer, at_least=2)
