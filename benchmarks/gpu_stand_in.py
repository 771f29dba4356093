"""The flowers command, with the CPU standing in for a GPU. The tests use it too."""

from dataclasses import replace

from flowers.backbones import ARCHITECTURES
from flowers.cli import main
from flowers.engines import gpus, keras_engine

SIDE, BATCH_SIZE = 112, 8  # Small, since float16 is slow on a CPU.


def install() -> None:
    gpus.verdict = lambda retry_failure: gpus.Verdict(name="stand-in")
    keras_engine._BATCH_SIZES["gpu"] = BATCH_SIZE
    for name, architecture in ARCHITECTURES.items():
        ARCHITECTURES[name] = replace(architecture, size=SIDE, tuning_size=SIDE)


if __name__ == "__main__":
    install()
    main()
