"""Runs one benchmark. Each is a module with `main(options)`, and perhaps `add_arguments`."""

import argparse
import importlib
from pathlib import Path

NAMES = (
    *("speed", "engines", "sweeps", "gpu", "dinov2"),
    *("suite", "accuracy", "choices", "views", "copies", "audit", "unfamiliar", "exports"),
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    commands = parser.add_subparsers(required=True, metavar="NAME")
    for name in NAMES:
        module = importlib.import_module(f"benchmarks.{name}")
        own = commands.add_parser(
            name, help=module.__doc__.splitlines()[0], description=module.__doc__
        )
        count = "?" if getattr(module, "PHOTOS_ARE_OPTIONAL", False) else None
        own.add_argument(
            "photos", type=Path, nargs=count, metavar="PHOTOS", help="a folder per class"
        )
        if hasattr(module, "add_arguments"):
            module.add_arguments(own)
        own.set_defaults(benchmark=module)
    options = parser.parse_args()
    options.benchmark.main(options)


if __name__ == "__main__":
    main()
