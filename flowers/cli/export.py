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
    parser.add_argument("--force", action="store_true", help="replace an earlier export")


def run(options: Namespace) -> None:
    from flowers import api
    from flowers.engines import gpus
    from flowers.model.export import export, files_beside

    gpus.leave_alone()
    trained, output = api.load(options.run), user_path(options.output)
    console.say(f"Exporting to {options.to}.")
    difference = export(trained.classifier, options.to, output, options.force)
    beside = " and ".join(map(str, files_beside(trained.classifier, output)))
    console.show(
        f"Wrote {output} and {beside}. In its own runtime, its log probabilities are "
        f"within {difference:.4f} of the run's."
    )
