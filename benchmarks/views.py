"""What train.views gains with 10 and 50 photos a class, scored on all the other photos."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from benchmarks.harness import settings_for
from flowers import pipeline
from flowers.data.images.views import ALL_CHANGES
from flowers.features.extraction import with_views
from flowers.training.trainer import Trainer

MOST, VIEWS, DRAWS = 50, 4, 2


def main(options: Namespace) -> None:
    photos = options.photos
    for model in ("inception_v3", "dinov2"):
        settings = settings_for(photos, f"model={model}")
        data = pipeline.prepare(settings)
        selection, scores = data.selection, {10: [], MOST: []}
        trainer = Trainer(len(selection.classes), settings.train, 0, "cpu")
        every = selection.rows("train", "validation", "test")
        for draw in range(DRAWS):
            rows = np.random.default_rng(draw).permutation(every)
            labels = selection.labels[rows]
            drawn = np.array([rows[labels == label][:MOST] for label in np.unique(labels)])
            viewed = np.tile(drawn.ravel(), VIEWS)
            features = with_views(data.features, viewed, data.engine, ALL_CHANGES)
            augmented = replace(data, features=features, viewed=viewed, starts={})
            others = data.labelled(np.setdiff1d(every, drawn))
            for each, found in scores.items():
                for part in np.split(drawn, MOST // each, axis=1):
                    sets = [(one, one.augmented(part.ravel())) for one in (data, augmented)]
                    heads = (trainer.fit(own, start=one.start_for(own)).head for one, own in sets)
                    found.append([100 * head.score(others).value for head in heads])
        for each, found in scores.items():
            (without, with_them), gains = np.mean(found, axis=0), np.diff(found)
            print(
                f"{model}, {each} a class, {len(found)} draws: {without:.1f}% without views, "
                f"{with_them:.1f}% with {VIEWS}; gains from {gains.min():.1f} to {gains.max():.1f}"
            )
