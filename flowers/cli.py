"""The `flowers` command. Each command imports what it needs, so that `--help` is instant."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Sequence

from flowers import __version__, console, framework
from flowers.errors import FlowersError, explained_os_errors
from flowers.parallel import reuse_freed_memory

_INTERRUPTED = 130
_SETTING = re.compile(r"(data|data\.\w+|split\.\w+)=")


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with explained_os_errors():
            framework.skip_optional_imports()
            if arguments[:1] == ["train"]:
                from flowers.commands import train

                train.run(arguments[1:])
            else:
                options = _parse(arguments)
                reuse_freed_memory()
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


def _parse(arguments: list[str]) -> argparse.Namespace:
    """Settings such as `split.seed=1` may stand anywhere after the command."""
    # Hints name the data as `train` takes it, so that works here too.
    arguments = [text.removeprefix("data.path=") for text in arguments]
    settings = [text for text in arguments if _SETTING.match(text) and not os.path.lexists(text)]
    options = _parser().parse_args([text for text in arguments if text not in settings])
    options.settings = settings
    return options


def _whole(text: str, lowest: int = 0) -> int:
    if not text.isdecimal() or int(text) < lowest:
        raise argparse.ArgumentTypeError(f"must be a whole number from {lowest} up, not {text}")
    return int(text)


def _positive(text: str) -> int:
    return _whole(text, lowest=1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flowers", description="Turn labelled images into a trained Keras classifier."
    )
    parser.add_argument("--version", action="version", version=f"flowers {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, settings: str = "") -> argparse.ArgumentParser:
        epilog = settings and f"It also takes settings, such as {settings}."
        return commands.add_parser(name, help=purpose, description=purpose, epilog=epilog)

    command("train", "Train a classifier. `flowers train --help` lists the settings.")

    predict = command("predict", "Classify images with a run's model.", "data.image_key=photo")
    predict.add_argument("run", metavar="RUN", help="a run folder")
    predict.add_argument(
        "inputs", metavar="INPUT", nargs="+", help="a file, folder, glob or source"
    )
    predict.add_argument("--top-k", type=_positive, default=1, metavar="K", help="classes to list")
    predict.add_argument("--output", metavar="FILE.csv", help="instead of standard output")
    predict.add_argument("--force", action="store_true", help="replace the output if it exists")
    predict.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")

    evaluate = command("evaluate", "Score a run on labelled data.", "data.label_key=species")
    evaluate.add_argument("run", metavar="RUN", help="a run folder")
    evaluate.add_argument("data", metavar="DATA", help="any source")
    evaluate.add_argument("--labels", metavar="FILE", help="class names, if the data has only ids")
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    evaluate.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")

    export = command("export", "Write a run's model for another runtime, and check it there.")
    export.add_argument("run", metavar="RUN", help="a run folder")
    export.add_argument("--to", required=True, choices=("keras", "savedmodel", "tflite", "onnx"))
    export.add_argument("--output", required=True, metavar="PATH")
    export.add_argument("--force", action="store_true", help="replace an earlier export")

    both = "data.labels=names.txt or split.seed=1"
    convert = command("convert", "Write a data set in another form, with its split.", both)
    convert.add_argument("data", metavar="DATA", help="any source")
    convert.add_argument("destination", metavar="DEST", help="a folder, or a .npz or .npy file")
    convert.add_argument("--to", required=True, choices=("directory", "tfrecord", "npy"))
    convert.add_argument("--shards", type=_positive, metavar="N", help="for each split")
    convert.add_argument(
        "--compression", type=str.lower, choices=("none", "gzip", "zlib"), default="none"
    )
    convert.add_argument("--force", action="store_true", help="replace an earlier conversion")

    inspect = command("inspect", "Summarise a data set, or show TFRecords.", both)
    inspect.add_argument("path", metavar="PATH", help="any source, or one tf.train.Example")
    inspect.add_argument("--keys", default="", metavar="A,B", help="show only these features")
    inspect.add_argument("--limit", type=_whole, default=2, metavar="N", help="records to show")
    inspect.add_argument("--json", action="store_true", help="print JSON")

    cache = command("cache", "Show what the cache holds, or clear it.")
    cache.add_argument("--clear", action="store_true", help="remove all that flowers put there")
    return parser
