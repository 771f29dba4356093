"""`flowers convert`."""

from argparse import ArgumentParser, Namespace

from flowers.cli import arguments
from flowers.system import console
from flowers.system.storage import user_path

PURPOSE = "Write a data set in another form, with its split."
_SKIPPED_SHOWN = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="any source")
    parser.add_argument("destination", metavar="DEST", help="a folder, or a .npz or .npy file")
    parser.add_argument("--to", required=True, choices=("directory", "tfrecord", "npy"))
    parser.add_argument(
        "--shards", type=arguments.positive_number, metavar="N", help="for each split"
    )
    parser.add_argument(
        "--compression", type=str.lower, choices=("none", "gzip", "zlib"), default="none"
    )
    parser.add_argument("--force", action="store_true", help="replace an earlier conversion")
    arguments.mention_settings(parser, arguments.DATA_AND_SPLIT_EXAMPLE)


def run(options: Namespace) -> None:
    from flowers.config import composing
    from flowers.data.convert.conversion import Target, convert
    from flowers.data.sources.opening import open_source

    settings = composing.data_settings(options.settings)
    path = user_path(options.destination).resolve()
    target = Target(path, options.to, options.shards, options.compression, options.force)
    paths = arguments.paths(options.data)
    for data in paths:
        target.require_free(user_path(data))
    source = open_source(paths, settings.data)
    source.announce()
    selection = convert(source, settings.split, target)
    for item in selection.skipped[:_SKIPPED_SHOWN]:
        console.say(f"  {item.sample}: {item.reason}")
    counts = ", ".join(f"{number:,} {name}" for name, number in selection.counts().items())
    console.show(f"Wrote {options.destination}: {len(selection.classes):,} classes; {counts}.")
