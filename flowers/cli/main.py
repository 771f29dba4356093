"""Parses the command line, tunes the process, and turns errors into messages.

Each command's module has `PURPOSE`, `add_arguments` and `run`. It imports what it needs only once
it runs, so that `--help` is instant.
"""

import argparse
import os
import re
import sys
from collections.abc import Sequence

from flowers import __version__
from flowers.cli import cache, convert, evaluate, export, inspect, predict, train
from flowers.errors import FlowersError, explained_os_errors
from flowers.system import console, process

_COMMANDS = {
    "predict": predict,
    "evaluate": evaluate,
    "export": export,
    "convert": convert,
    "inspect": inspect,
    "cache": cache,
}
_INTERRUPTED = 130
_SETTING = re.compile(r"(data|data\.\w+|split\.\w+)=")


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with process.owned(), explained_os_errors():
            if arguments[:1] == ["train"]:  # Hydra parses these.
                train.run(arguments[1:])
            elif arguments[:1] == ["-sc"]:  # How Hydra's tab completion calls a program.
                train.run(arguments)
            else:
                options = _parse(arguments)
                _COMMANDS[options.command].run(options)
    except FlowersError as error:
        console.say(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        console.say("Interrupted. The features computed so far stay in the cache.")
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # As after `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _parse(arguments: list[str]) -> argparse.Namespace:
    """Settings such as `split.seed=1` may stand anywhere after the command."""
    # Hints name the data as `train` takes it, so that works here too.
    arguments = [text.removeprefix("data.path=") for text in arguments]
    settings = [text for text in arguments if _SETTING.match(text) and not os.path.lexists(text)]
    options = _parser().parse_args([text for text in arguments if text not in settings])
    options.settings = settings
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flowers", description="Turn labelled images into a trained Keras classifier."
    )
    parser.add_argument("--version", action="version", version=f"flowers {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("train", help=train.PURPOSE)
    for name, command in _COMMANDS.items():
        own_parser = commands.add_parser(name, help=command.PURPOSE, description=command.PURPOSE)
        command.add_arguments(own_parser)
    return parser
