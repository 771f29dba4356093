"""`flowers inspect`: what a source holds, and what is wrong with it."""

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from flowers import config, console
from flowers.data import inspection, shards, sources
from flowers.data.samples import SPLITS
from flowers.data.survey import survey
from flowers.errors import FlowersError

_VALUES_SHOWN = 12
_SKIPPED_SHOWN = 10


def run(options: Namespace) -> None:
    settings = config.data_settings(options.settings)
    root, names = sources.locate(options.path)
    kind = sources.kind_of(root, names, options.path, settings.data)
    keys = [key.strip() for key in options.keys.split(",") if key.strip()]
    found: dict[str, Any] = {"kind": kind}
    if kind == "tfrecord":
        paths = [root / name for name in shards.select(root, names)]
        found |= survey(paths, keys, options.limit)
    elif keys:
        raise FlowersError(f"--keys picks features of TFRecords, and this is {kind} data.")
    if not keys:
        try:
            source = sources.read(kind, root, names, settings.data)
            found |= inspection.summarise(source, settings.split)
        except FlowersError as error:
            if kind != "tfrecord":
                raise
            found["problems"] = [*shards.missing(root, names), f"Not for training: {error}"]
    console.show(json.dumps(found, indent=2) if options.json else "\n".join(_lines(found)))


def _lines(found: dict[str, Any]) -> Iterator[str]:
    if "records" in found:
        yield from _record_lines(found)
    if "images" in found:
        yield from _image_lines(found)
    if "problems" in found:
        yield "\nProblems:" if found["problems"] else "\nNo problems found."
        yield from (f"  {problem}" for problem in found["problems"])
    skipped = found.get("skipped", [])
    yield from ["\nLeft out:"] * bool(skipped)
    yield from (f"  {item['sample']}: {item['reason']}" for item in skipped[:_SKIPPED_SHOWN])
    if len(skipped) > _SKIPPED_SHOWN:
        yield f"  ... --json lists all {len(skipped):,}."


def _record_lines(found: dict[str, Any]) -> Iterator[str]:
    records = console.count(found["records"], "record")
    yield f"{records} in {console.count(found['shards'], 'file')}\n"
    rows = [
        (key, about["type"], " to ".join(map(str, sorted(set(about["length"])))), about["records"])
        for key, about in found["features"].items()
    ]
    yield console.table([("feature", "type", "length", "records"), *rows])
    for index, features in enumerate(found["examples"]):
        yield f"\nRecord {index}"
        for key, feature in features.items():
            values = [json.dumps(value, ensure_ascii=False) for value in feature["values"]]
            if "indices" in feature:
                values = [
                    f"{at}: {value}" for at, value in zip(feature["indices"], values, strict=True)
                ]
            yield f"  {key} = {console.some(values, _VALUES_SHOWN)}"


def _image_lines(found: dict[str, Any]) -> Iterator[str]:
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
    yield console.table([("class", "images", *SPLITS, "left out"), *rows])
