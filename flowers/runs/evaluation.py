"""Scores a run on any labelled source, matching classes by name."""

from collections import Counter
from dataclasses import replace

import numpy as np

from flowers.data import spellings
from flowers.data.samples import Source, are_ids
from flowers.data.selection import leave_out_unlabelled, require_labels, require_readable
from flowers.errors import FlowersError
from flowers.features.extraction import extract
from flowers.runs import trained_on
from flowers.runs.run import Run
from flowers.system import console
from flowers.system.storage import JsonObject


def evaluate(run: Run, source: Source, device: str) -> JsonObject:
    """The score on the whole source, and on the images that the run wasn't trained on."""
    require_labels(source)
    source = _as_the_run_spells(run, source)
    unknown = _unknown_classes(run, source)
    known = [sample for sample in source.labelled if sample.label not in unknown]
    features = extract(known, run.classifier.engine(device, len(known)))
    require_readable(features.unreadable, len(known))
    ids = {name: index for index, name in enumerate(run.classes)}
    labels = np.array([ids[str(entry.sample.label)] for entry in features.entries])
    probabilities = run.classifier.probabilities(features.matrix)
    task = run.classifier.task

    is_new = ~trained_on.recognise(run.folder, features)
    found = {
        **task.measure(probabilities, labels, run.classes),
        "unknown_classes": dict(unknown),
        "unlabelled": len(leave_out_unlabelled(source)),
        "skipped": [{"sample": item.sample, "reason": item.reason} for item in features.unreadable],
        "seen_in_training": int((~is_new).sum()),
    }
    if not is_new.all():
        console.warn(
            f"The model was trained on {found['seen_in_training']:,} of these {len(labels):,} "
            "images, or on copies of them, which flatters any score that includes them."
        )
        if is_new.any():
            found["not_trained_on"] = task.measure(
                probabilities[is_new], labels[is_new], run.classes
            )
    return found


def _as_the_run_spells(run: Run, source: Source) -> Source:
    by_key = {spellings.key_of(name): name for name in run.classes}
    exact = set(run.classes)
    names = {
        name: name if name in exact else by_key.get(spellings.key_of(name), name)
        for name in source.classes
    }
    samples = [replace(sample, label=names.get(sample.label or "")) for sample in source.samples]
    return replace(source, samples=samples, classes=list(dict.fromkeys(names.values())))


def _unknown_classes(run: Run, source: Source) -> Counter[str]:
    """The source's classes that the model doesn't know, with the number of images in each."""
    known = set(run.classes)
    unknown = Counter(str(one.label) for one in source.labelled if one.label not in known)
    if unknown and are_ids(source.classes) and not are_ids(run.classes):
        raise FlowersError(
            f"The data has only ids ({console.first_few(source.classes, 5)}), and the model "
            f"has names ({console.first_few(run.classes, 5)}). Add --labels FILE, with lines "
            f"such as {source.classes[0]}:NAME."
        )
    if len(unknown) == len(source.classes):
        raise FlowersError(
            f"The model knows none of these classes: {console.first_few(unknown)}. It knows "
            f"{console.first_few(run.classes)}. Classes are matched by their names."
        )
    if unknown:
        console.warn(
            f"Left out {console.count(unknown.total(), 'image')} of classes that the model "
            f"doesn't know: {console.first_few(unknown, 50)}"
        )
    return unknown
