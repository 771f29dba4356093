import numpy as np
import pytest
import tensorflow as tf
from helpers import put, rows, tree

import flowers


@pytest.fixture
def data(in_empty_folder):
    return tree("data", *(f"{label}/{index:02}.png" for label in "ab" for index in range(25)))


def names(dataset):
    return [name.decode() for batch, _ in dataset.as_numpy_iterator() for name in batch]


@pytest.mark.parametrize(("drop", "sizes"), [(False, [16, 16, 16, 2]), (True, [16, 16, 16])])
def test_batches_and_known_length(data, drop, sizes):
    put(data / "a/broken.png", "not an image")
    dataset = flowers.dataset(
        data, image_size=(20, 30), batch_size=16, drop_remainder=drop, epochs=2
    )
    assert len(dataset) == 2 * len(sizes)
    assert [images.shape for images, _ in dataset] == [(size, 20, 30, 3) for size in sizes * 2]
    assert len(flowers.dataset(data, batch_size=None)) == 50


def test_shuffling_is_seeded_complete_well_mixed_and_new_each_epoch(data):
    def make(**options):
        return flowers.dataset(data, decode=False, shuffle=True, seed=3, **options)

    both = names(make(epochs=2))
    first, second = both[:50], both[50:]
    assert sorted(first) == sorted(second) == sorted(set(both)) and first != second
    assert 6 <= sum(name.startswith("a") for name in first[:25]) <= 19
    assert names(make(epochs=2)) == both
    again = make()
    assert names(again) != names(again)
    assert make(epochs=None).cardinality() == tf.data.INFINITE_CARDINALITY


def test_undecoded_gives_the_files_bytes(data):
    for name, content in flowers.dataset(data, decode=False, batch_size=None).as_numpy_iterator():
        assert content == (data / name.decode()).read_bytes()


def test_splits_are_those_of_training_and_keras_fits_on_them(photos, run):
    expected = {row["sample"] for row in rows(run.folder / "split.csv") if row["split"] == "test"}
    assert set(names(flowers.dataset(photos, "test", decode=False))) == expected
    assert (
        set(names(flowers.dataset(photos, "test", decode=False, settings={"split.seed": 1})))
        != expected
    )
    model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    history = model.fit(
        flowers.dataset(photos, "train", image_size=8), epochs=2, verbose=0, shuffle=False
    )
    assert np.isfinite(history.history["loss"]).all()
