"""`flowers convert`."""

from argparse import Namespace

from flowers import config, console
from flowers.data.convert import Target, convert
from flowers.data.sources import open_source
from flowers.storage import user_path

_SKIPPED_SHOWN = 20


def run(options: Namespace) -> None:
    settings = config.data_settings(options.settings)
    path = user_path(options.destination).resolve()
    target = Target(path, options.to, options.shards, options.compression, options.force)
    target.require_free(user_path(options.data))
    source = open_source(options.data, settings.data)
    source.announce()
    selection = convert(source, settings.split, target)
    for item in selection.skipped[:_SKIPPED_SHOWN]:
        console.say(f"  {item.sample}: {item.reason}")
    counts = ", ".join(f"{number:,} {name}" for name, number in selection.counts().items())
    console.show(f"Wrote {options.destination}: {len(selection.classes):,} classes; {counts}.")
