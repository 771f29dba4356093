"""Scores a run on any labelled source, matching classes by name."""

from collections import Counter
from dataclasses import replace

import yaml

from flowers.data import spellings
from flowers.data.samples import Source, are_ids, label_array
from flowers.data.selection import leave_out_unlabelled, require_labels, require_readable
from flowers.data.sources.opening import Use, open_source
from flowers.errors import FlowersError
from flowers.features.extraction import extract
from flowers.runs import trained_on
from flowers.runs.run import Run
from flowers.settings import DataSettings
from flowers.system import console, run_files
from flowers.system.storage import JsonObject

_LABEL_SETTINGS = ("label_key", "label_pattern", "label_separator")


def open_for(run: Run, data: object, settings: DataSettings) -> Source:
    """The data, with its labels found as the run's were if that gives the run's classes."""
    use, candidates = Use(run.pixels, run.classes), [settings]
    stored = run.folder / run_files.CONFIG
    if stored.is_file() and all(getattr(settings, name) is None for name in _LABEL_SETTINGS):
        trained = yaml.safe_load(stored.read_text(encoding="utf-8"))["data"]
        as_trained = replace(settings, **{name: trained.get(name) for name in _LABEL_SETTINGS})
        if as_trained != settings:
            candidates.insert(0, as_trained)
    known, sources = set(map(spellings.key_of, run.classes)), []

    def share_known(source: Source) -> float:
        keys = [spellings.key_of(name) for name in source.classes]
        return sum(key in known for key in keys) / max(1, len(keys))

    for candidate in candidates:
        try:
            sources.append(open_source(data, candidate, use))
        except FlowersError:
            if candidate is settings and not sources:
                raise
        if sources and share_known(sources[-1]) == 1:
            break
    return max(sources, key=share_known)


def evaluate(run: Run, source: Source, device: str) -> JsonObject:
    """The score on the whole source, and on the images that the run wasn't trained on."""
    require_labels(source)
    source = _as_the_run_spells(run, source)
    unknown = _unknown_classes(run, source)
    # With several labels, an image stays and only its unknown labels go.
    known = [sample for sample in source.labelled if sample.label not in unknown]
    features = extract(known, run.classifier.engine(device, len(known)))
    require_readable(features.unreadable, len(known))
    labels = label_array([entry.sample for entry in features.entries], run.classes)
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
    samples = [sample.with_classes_renamed(names) for sample in source.samples]
    if run.classifier.task.thresholds is not None:
        samples = [one if one.label is None else replace(one, label=one.tags) for one in samples]
    elif source.is_multi_label:
        raise FlowersError(
            "This data gives an image several labels or none, and the model gives each one class. "
            "Score it on data with one class for each image, or train on this."
        )
    return replace(source, samples=samples, classes=list(dict.fromkeys(names.values())))


def _unknown_classes(run: Run, source: Source) -> Counter[str]:
    """The source's classes that the model doesn't know, with the number of images in each."""
    known = set(run.classes)
    unknown = Counter(tag for sample in source.samples for tag in sample.tags if tag not in known)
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
        left_out = console.count(unknown.total(), "label" if source.is_multi_label else "image")
        console.warn(
            f"Left out {left_out} of classes that the model "
            f"doesn't know: {console.first_few(unknown, 50)}"
        )
    return unknown
