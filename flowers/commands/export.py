"""`flowers export`."""

from argparse import Namespace

from flowers import api, console
from flowers.results.export import export, labels_path
from flowers.storage import user_path


def run(options: Namespace) -> None:
    trained, output = api.load(options.run), user_path(options.output)
    console.say(f"Exporting to {options.to}.")
    difference = export(trained, options.to, output, options.force)
    console.show(
        f"Wrote {output} and {labels_path(output)}. In its own runtime, its log probabilities are "
        f"within {difference:.4f} of the run's."
    )
