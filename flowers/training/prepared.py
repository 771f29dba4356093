"""All that doesn't depend on how the head is trained. The trials of a sweep share it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flowers.audit.duplicates import Duplicates
from flowers.backbones import ARCHITECTURES
from flowers.data.images.pixels import TrainedPixels
from flowers.data.samples import TRAIN, content_hash
from flowers.data.selection import Selection
from flowers.engines.engine import Engine
from flowers.features.extraction import Features
from flowers.training.familiarity import Familiarity
from flowers.training.familiarity_fit import fit_familiarity
from flowers.training.head import LabelledFeatures
from flowers.training.ridge import Start, fit_start
from flowers.training.tasks import Task


@dataclass(frozen=True)
class Prepared:
    origin: str
    """Where the data came from, in words."""
    task: Task
    engine: Engine
    features: Features
    selection: Selection
    duplicates: Duplicates
    viewed: np.ndarray
    """For each view among the features, the row of its image."""
    pixels: TrainedPixels
    final_width: int | None
    """The number of features in the final pool, if the head is to choose among the features."""
    changes: frozenset[str] | None = None
    """Those that augmentation may make. None in a run that has none."""
    starts: dict[tuple[object, str], Start] = field(default_factory=dict)

    def labelled(self, rows: np.ndarray) -> LabelledFeatures:
        return LabelledFeatures(self.task, self.features.matrix, self.selection.labels, rows)

    def augmented(self, rows: np.ndarray) -> LabelledFeatures:
        """These images and their views, which only those of the training split have."""
        images = len(self.selection.labels)
        views = images + np.flatnonzero(np.isin(self.viewed, rows))
        originals = np.concatenate([np.arange(images), self.viewed])
        return LabelledFeatures(
            self.task,
            self.features.matrix,
            self.selection.labels[originals],
            np.concatenate([rows, views]),
            self.duplicates.family_of[originals],
        )

    def start_for(self, train: LabelledFeatures) -> Start:
        """No setting of `train.*` changes it, so it is worked out once for a whole sweep."""
        key = self.engine.backbone.identity, content_hash(train.rows)
        if key not in self.starts:
            self.starts[key] = fit_start(train, len(self.selection.classes), self.final_width)
        return self.starts[key]

    @cached_property
    def familiarity(self) -> Familiarity:
        """Of the training images, without their views. A whole sweep shares it."""
        rows, identity = self.selection.rows(TRAIN), self.engine.backbone.identity
        train, classes = replace(self.augmented(rows), rows=rows), len(self.selection.classes)
        if known := ARCHITECTURES.get(identity.name):
            return fit_familiarity(train, classes, known.final_pool_width, known.way_to_unrelated)
        return fit_familiarity(train, classes, identity.width)

    def is_clean(self, rows: np.ndarray) -> np.ndarray:
        """For each of these rows, whether it is free of copies among the training images."""
        return ~np.isin(rows, list(self.duplicates.leaked))

    def clean_rows(self, split: str) -> np.ndarray:
        rows = self.selection.rows(split)
        return rows[self.is_clean(rows)]

    def is_mostly_copies(self, split: str) -> bool:
        """If so, the copies that were missed would be too large a part of what is left."""
        return 2 * len(self.clean_rows(split)) < len(self.selection.rows(split))
