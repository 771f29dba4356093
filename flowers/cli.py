"""The `flowers` command. Each command imports what it needs, so that `--help` is instant."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from flowers import console
from flowers.errors import FlowersError, explained_os_errors

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with explained_os_errors():
            if arguments[:1] == ["train"]:
                from flowers.commands import train

                train.run(arguments[1:])
            else:
                options = _parser().parse_args(arguments)
                importlib.import_module(f"flowers.commands.{options.command}").run(options)
    except FlowersError as error:
        console.say(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        console.say("Interrupted. The features computed so far stay in the cache.")
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # As after `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flowers", description="Turn labelled images into a trained Keras classifier."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    command("train", "Train a classifier. `flowers train --help` lists the settings.")

    predict = command("predict", "Classify images with a run's model.")
    predict.add_argument("run", metavar="RUN", help="a run folder")
    predict.add_argument(
        "inputs", metavar="INPUT", nargs="+", help="a file, folder, glob or source"
    )
    predict.add_argument("--top-k", type=_positive, default=1, metavar="K", help="classes to list")
    predict.add_argument("--output", metavar="FILE.csv", help="instead of standard output")
    predict.add_argument("--force", action="store_true", help="replace the output if it exists")
    predict.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")
    return parser
