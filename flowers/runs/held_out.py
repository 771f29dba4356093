"""Finds a finished run's held-out images again, where it read them."""

import math
from contextlib import suppress
from pathlib import Path

import yaml

from flowers.config.composing import saved_settings
from flowers.data import builtin
from flowers.data.images.pixels import TrainedPixels
from flowers.data.samples import TEST, VALIDATION, Sample, hash_samples
from flowers.data.sources.opening import Use, open_source
from flowers.errors import FlowersError
from flowers.system import csv_files, run_files, urls
from flowers.system.storage import JsonObject


def find(folder: Path, metrics: JsonObject, pixels: TrainedPixels, most: int) -> list[Sample]:
    """Those of the test split, or else of validation, that are unchanged. Nothing is downloaded."""
    # The export doesn't depend on them, or on a config.yaml that was edited.
    with suppress(FlowersError, OSError, yaml.YAMLError, KeyError, TypeError):
        settings = saved_settings(folder / run_files.CONFIG)
        settings = settings.with_paths_in(Path(metrics.get("working_folder", ".")))
        paths = settings.data.paths or builtin.at_hand(settings.dataset, settings.data.kind)
        if paths and not any(map(urls.is_url, paths)):
            source = open_source(paths, settings.data, Use(pixels, metrics["classes"]))
            split = TEST if metrics["counts"][TEST] else VALIDATION
            rows = [
                row for row in csv_files.read(folder / run_files.SPLIT) if row["split"] == split
            ]
            wanted = {row["sample"]: row for row in rows[:: math.ceil(len(rows) / most) or 1]}
            entries, _ = hash_samples([one for one in source.labelled if one.name in wanted])
            return [
                entry.sample
                for entry in entries
                if entry.content_hash == wanted[entry.sample.name]["content_hash"]
                and set(entry.sample.tags) <= set(metrics["classes"])
            ]
    return []
