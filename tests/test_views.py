import shutil

import numpy as np
import pytest
from helpers import encode, noise, prepare, put, train
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from flowers.data.images.decode import decode
from flowers.data.images.views import View
from flowers.training.trainer import Trainer


@given(st.text(), st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3, 4]))
def test_any_picture_has_any_view_and_a_seed_repeats_it(seed, height, width, channels):
    pixels = noise(0, (height, width, channels))
    seen = decode(pixels, 16, View.random(seed))
    assert seen.shape == (16, 16, 3) and np.array_equal(seen, decode(pixels, 16, View.random(seed)))


def test_a_view_crops_mirrors_and_brightens():
    pixels = noise(0, (16, 16, 3))
    seen = decode(encode(pixels), 8, View(0.5, 0, 0.5, 0.5, is_mirrored=True, brightness=2))
    assert np.array_equal(seen, np.minimum(255, 2 * np.int32(pixels[:8, :7:-1])))


def test_views_are_cached_and_never_of_held_out_images(photos, cold_cache, monkeypatch):
    shutil.copytree(photos, "own", ignore=shutil.ignore_patterns("[5-9].jpg", "1?.jpg"))
    split = ("split.validation=0.2", "split.test=0.2")
    plain = prepare("data.path=own", *split)
    trained = plain.selection.rows("train")
    assert prepare("data.path=own", *split, "train.views=1").features.computed == len(trained) == 9
    data = prepare("data.path=own", *split, "train.views=2")
    assert (data.features.computed, data.features.cached) == (9, 24)
    assert sorted(data.viewed) == sorted([*trained, *trained])
    assert np.array_equal(data.features.matrix[:15], plain.features.matrix)
    assert len(np.unique(data.features.matrix, axis=0)) == 33

    fit, fitted = Trainer.fit, []
    monkeypatch.setattr(
        Trainer, "fit", lambda *given, **named: (fitted.append(given[1]), fit(*given, **named))[1]
    )
    run = train("own", *split, "train.views=2", "split.folds=2")
    assert run.metrics["counts"]["train"] == 9 and len(fitted[0].rows) == 27
    origin = np.concatenate([np.arange(15), data.viewed])
    for examples in fitted:  # No fold trains on a view of an image that it holds out.
        assert set(origin[examples.rows]) <= set(examples.rows)
        assert np.array_equal(examples.labels, data.selection.labels[origin])


def arrow(rng, kind):
    picture = Image.fromarray(noise(rng.integers(10**6), (4, 4, 3)) // 2).resize((96, 96))
    (x, y), size, draw = rng.uniform(38, 58, 2), rng.uniform(22, 32), ImageDraw.Draw(picture)
    draw.line([(x - size, y), (x + size / 2, y)], "white", 7)
    draw.polygon([(x + size, y), (x, y - size / 2), (x, y + size / 2)], "white")
    return {
        "right": picture,
        "left": ImageOps.mirror(picture),
        "up": picture.rotate(90),
        "down": picture.rotate(-90),
    }[kind]


@pytest.mark.parametrize(
    ("kinds", "is_mirrored"), [(("left", "right", "up"), False), (("up", "down"), True)]
)
def test_a_mirror_is_left_out_only_where_it_changes_the_class(kinds, is_mirrored, capfd):
    rng = np.random.default_rng(0)
    for kind in kinds:
        for number in range(40):
            put(f"arrows/{kind}/{number}.png", encode(arrow(rng, kind)))
    data = prepare("data.path=arrows", "model.size=64", "train.views=2")
    views = [entry.sample.view for entry in data.features.entries]
    assert any(view.is_mirrored for view in views) == is_mirrored
    assert any(view.brightness != 1 for view in views)
    assert ("without the mirror" in capfd.readouterr().err) != is_mirrored
