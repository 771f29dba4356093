"""source -> samples -> decode -> backbone -> feature cache -> split -> head -> run folder"""

from pathlib import Path

from flowers import console
from flowers.backbones import open_backbone
from flowers.data import builtin
from flowers.data.samples import TEST, TRAIN, VALIDATION, Source
from flowers.data.selection import require_classes, require_trainable, select
from flowers.data.sources import open_source
from flowers.features.devices import choose_engine
from flowers.features.extract import extract
from flowers.parallel import reuse_freed_memory
from flowers.results import folder as run_folder
from flowers.results.dashboard import Dashboard
from flowers.results.outcome import Outcome
from flowers.results.run import Run
from flowers.settings import Settings
from flowers.training.bottleneck import Trainer
from flowers.training.head import Examples


def train(
    settings: Settings, folder: Path, source: Source | None = None, is_trial: bool = False
) -> Run:
    """A trial of a sweep never sees its test set."""
    reuse_freed_memory()
    run_folder.require_vacant(folder)
    source = source or open_data(settings)
    source.announce()
    require_classes(source, source.classes)

    backbone = open_backbone(settings.model)
    engine = choose_engine(backbone, settings.model.precision, settings.device)
    console.say(f"Device: {engine}")
    features = extract(source.labelled, engine)
    selection = select(source, features.entries, features.unreadable, settings.split)
    require_trainable(source, selection)

    def examples(split: str) -> Examples:
        return Examples(features.matrix, selection.labels, selection.rows(split))

    run_folder.begin(folder, settings)
    trainer = Trainer(len(selection.classes), settings.train, settings.seed, engine.device)
    with Dashboard(folder, settings) as dashboard:
        best = trainer.fit(examples(TRAIN), examples(VALIDATION), dashboard.add_epoch)
        scored = (VALIDATION,) if is_trial else (VALIDATION, TEST)
        outcome = Outcome(settings, engine, features, selection, best, scored)
        dashboard.add_outcome(outcome)
    run_folder.finish(folder, outcome)
    return Run(folder)


def open_data(settings: Settings) -> Source:
    path = settings.data.path or str(builtin.prepare(settings.dataset, settings.data.kind))
    return open_source(path, settings.data)
