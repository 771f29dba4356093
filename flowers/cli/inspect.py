"""`flowers inspect`: what a source holds, and what is wrong with it."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from flowers.cli import arguments
from flowers.errors import FlowersError
from flowers.system import console
from flowers.system.storage import JsonObject

PURPOSE = "Summarise a data set, or show TFRecords."
_VALUES_SHOWN = 12
_SKIPPED_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="any source, or one tf.train.Example")
    parser.add_argument("--keys", default="", metavar="A,B", help="show only these features")
    parser.add_argument(
        "--limit", type=arguments.whole_number, default=2, metavar="N", help="records to show"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments.mention_settings(parser, arguments.DATA_AND_SPLIT_EXAMPLE)


def run(options: Namespace) -> None:
    from flowers.config import composing
    from flowers.data import inspection
    from flowers.data.sources import joining, kinds
    from flowers.data.sources.opening import open_source
    from flowers.data.sources.tfrecord import shards
    from flowers.data.sources.tfrecord.survey import survey

    settings = composing.data_settings(options.settings)
    given = joining.expanded(arguments.paths(options.path))
    root, names = kinds.locate(given[0], settings.data)
    kind = kinds.kind_of(root, names, given[0], settings.data)
    keys = [key.strip() for key in options.keys.split(",") if key.strip()]
    found: JsonObject = {"kind": kind}
    has_survey = kind == "tfrecord" and len(given) == 1
    if has_survey:
        paths = [root / name for name in shards.select(root, names)]
        found |= survey(paths, keys, options.limit)
    elif keys:
        raise FlowersError(f"--keys picks features of one set of TFRecords. This is {kind} data.")
    if not keys:
        try:
            source = open_source(given, settings.data)
            found |= inspection.summarise(source, settings.split)
        except FlowersError as error:
            if not has_survey:
                raise
            found["problems"] = [*shards.missing(root, names), f"Not for training: {error}"]
    console.show(json.dumps(found, indent=2) if options.json else "\n".join(_lines(found)))


def _lines(found: JsonObject) -> Iterator[str]:
    if "records" in found:
        yield from _record_lines(found)
    if "images" in found:
        yield from _image_lines(found)
    if "problems" in found:
        yield "\nProblems:" if found["problems"] else "\nNo problems found."
        yield from (f"  {problem}" for problem in found["problems"])
    skipped = found.get("skipped", [])
    if skipped:
        yield "\nLeft out:"
    yield from (f"  {item['sample']}: {item['reason']}" for item in skipped[:_SKIPPED_SHOWN])
    if len(skipped) > _SKIPPED_SHOWN:
        yield f"  ... --json lists all {len(skipped):,}."


def _record_lines(found: JsonObject) -> Iterator[str]:
    records = console.count(found["records"], "record")
    yield f"{records} in {console.count(found['shards'], 'file')}\n"
    rows = [("feature", "type", "length", "records")]
    for key, about in found["features"].items():
        shortest, longest = about["length"]
        length = str(shortest) if shortest == longest else f"{shortest} to {longest}"
        rows.append((key, about["type"], length, about["records"]))
    yield console.columns(rows)
    for index, features in enumerate(found["examples"]):
        yield f"\nRecord {index}"
        for key, feature in features.items():
            values = [json.dumps(value, ensure_ascii=False) for value in feature["values"]]
            if "indices" in feature:
                values = [
                    f"{at}: {value}" for at, value in zip(feature["indices"], values, strict=True)
                ]
            yield f"  {key} = {console.first_few(values, _VALUES_SHOWN)}"


def _image_lines(found: JsonObject) -> Iterator[str]:
    classes = console.count(len(found["classes"]), "class", "classes")
    if "records" in found:
        yield ""
    yield f"{console.count(found['images'], 'image')} in {classes} ({found['kind']})"
    yield from found["notes"]
    yield "Formats: " + ", ".join(f"{number:,} {name}" for name, number in found["formats"].items())
    sizes = (f"{name} {size['width']}x{size['height']}" for name, size in found["sizes"].items())
    yield f"Sizes: {', '.join(sizes)}\n"
    by_class = found["splits_by_class"]
    counts = [(name, number, by_class[name]) for name, number in found["classes"].items()]
    rows = [
        (name, number, *splits.values(), number - sum(splits.values()))
        for name, number, splits in (*counts, ("(all)", found["images"], found["splits"]))
    ]
    yield console.columns([("class", "images", *found["splits"], "left out"), *rows])
