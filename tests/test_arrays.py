import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import noise, put, save_bundle, source

from flowers import FlowersError
from flowers.data.images.decode import decode
from flowers.data.sources.arrays import npy_files

IMAGES = np.stack([noise(0), noise(1), noise(2) // 255, noise(3) // 4])  # One is almost black.
LABELS = np.array([0, 1, 0, 1])


def pixels(path, **settings):
    return np.array([decode(sample.content(), 12) for sample in source(path, **settings).samples])


@pytest.mark.parametrize(
    "stored",
    [
        IMAGES / 255,
        np.float32(IMAGES),
        IMAGES / 127.5 - 1,
        IMAGES / 255 - 0.5,
        np.int64(IMAGES),
        np.uint16(IMAGES) * 257,
        IMAGES.transpose(0, 3, 1, 2),
        np.asfortranarray(IMAGES),
        IMAGES.reshape(4, -1),
    ],
)
def test_one_range_and_layout_for_the_whole_source(stored):
    np.savez("a.npz", images=stored, labels=LABELS)
    assert np.array_equal(pixels("a.npz"), IMAGES)


def test_uint8_beside_floats_keeps_its_own_range():
    np.savez("a.npz", x_train=IMAGES[:2] / 255, x_test=IMAGES[2:])
    assert np.array_equal(pixels("a.npz"), IMAGES)


def test_greyscale():
    np.savez("a.npz", IMAGES[..., 0], LABELS[:, None])
    assert np.array_equal(pixels("a.npz"), IMAGES[..., [0, 0, 0]])


def test_standardised_values_need_a_range():
    np.savez("a.npz", x=(IMAGES - 100.0) / 50, y=LABELS)
    with pytest.raises(FlowersError, match=r"data\.value_range"):
        source("a.npz")
    assert np.array_equal(pixels("a.npz", value_range=[-2, 3.1]), IMAGES)


@pytest.mark.parametrize(
    ("arrays", "error"),
    [
        ({"x": IMAGES, "y": LABELS[:3]}, "4 images but 3 labels"),
        ({"x": IMAGES, "y": LABELS / 3}, "don't give classes"),
        ({"x": IMAGES, "y": np.full((4, 3), 7)}, "don't give classes"),
        ({"x": np.ones((4, 7)), "y": LABELS}, "doesn't hold images"),
        ({"foo": IMAGES, "bar": LABELS}, "Can't tell the images and labels"),
    ],
)
def test_arrays_that_make_no_data_set(arrays, error):
    np.savez("a.npz", **arrays)
    with pytest.raises(FlowersError, match=error):
        source("a.npz")


def test_plain_arrays_are_mapped_not_loaded():
    np.save("x.npy", IMAGES)
    np.savez("a.npz", x=IMAGES)
    for array in (npy_files.load(Path("x.npy")), npy_files.load_archive(Path("a.npz"))["x"]):
        assert isinstance(array.base, np.memmap)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_bundles_of_every_pickle_protocol(protocol):
    parts = [list(IMAGES[:2] / 255), [0, np.int64(1)], IMAGES[2:3] / 255, LABELS[2:3], [], []]
    header = Path(save_bundle("a.npy", parts)).read_bytes()[:128]
    put("a.npy", header + pickle.dumps(np.load("a.npy", allow_pickle=True), protocol))
    assert np.array_equal(pixels("a.npy"), IMAGES[:3])
    assert [sample.split for sample in source("a.npy").samples] == ["train", "train", "validation"]


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("content", [MakesFolder(), {"a": 1}, {1}])
def test_a_pickle_with_anything_but_arrays_is_refused_and_never_run(content):
    save_bundle("a.npy", [content, [], [], [], [], []])
    with pytest.raises(FlowersError, match="only NumPy arrays"):
        source("a.npy")
    assert not Path("made").exists()


@pytest.mark.parametrize("name", ["a.npy", "b.npz", "c.npy"])
def test_a_cut_file_is_reported(name):
    save_bundle("a.npy", [list(IMAGES), list(LABELS), [], [], [], []])
    np.savez("b.npz", x=IMAGES, y=LABELS)
    np.save("c.npy", IMAGES)
    with pytest.raises(FlowersError, match="damaged"):
        source(put(name, Path(name).read_bytes()[:900]))


@pytest.mark.parametrize("protocol", [3, 4])
def test_a_bundles_large_images_are_mapped(protocol):
    images = [np.float32(noise(seed, (300, 300, 3))) for seed in range(8)]
    bundle = np.array([images, list(range(8)), [], [], [], []], object)
    with Path("a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(bundle))
        pickle.dump(bundle, file, protocol)
    tracemalloc.start(1)
    loaded = npy_files.load(Path("a.npy"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < images[0].nbytes and np.array_equal(loaded[0], images)
    for share in (0.01, 0.5, 0.9999):
        put("cut.npy", Path("a.npy").read_bytes()[: int(share * Path("a.npy").stat().st_size)])
        with pytest.raises(FlowersError, match="damaged"):
            npy_files.load(Path("cut.npy"))
