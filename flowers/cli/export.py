"""`flowers export`."""

from argparse import ArgumentParser, Namespace

from flowers.cli import arguments
from flowers.system import console
from flowers.system.storage import user_path

PURPOSE = "Write a run's model for another runtime, and check it there."


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--to", required=True, choices=("keras", "savedmodel", "tflite", "onnx"))
    parser.add_argument("--output", required=True, metavar="PATH")
    parser.add_argument("--int8", action="store_true", help="a quarter of the size: tflite, onnx")
    parser.add_argument("--force", action="store_true", help="replace an earlier export")


def run(options: Namespace) -> None:
    from flowers import api
    from flowers.engines import gpus
    from flowers.model.export import export

    gpus.leave_alone()
    trained, output = api.load(options.run), user_path(options.output)
    console.say(f"Exporting to {options.to}.")
    exported = export(
        trained.classifier,
        options.to,
        output,
        is_int8=options.int8,
        force=options.force,
        held_out=trained.held_out_samples,
    )
    console.show(str(exported))
