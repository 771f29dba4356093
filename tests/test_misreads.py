"""Data that could be misread in silence is read rightly, or stops with a question."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, encode, labelled, put, rows, source, train, tree
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flowers import FlowersError, records
from flowers.data import labels
from flowers.data.images.decode import decode
from flowers.system.framework import load_tensorflow


@pytest.fixture(scope="module")
def small(photos):
    """Twelve uint8 (32, 32, 3) pictures, and their class indices."""
    samples = source(photos).samples[::3]
    images = np.array([decode(sample.content(), 32) for sample in samples])
    return images, [CLASSES.index(sample.label) for sample in samples]


def contents(path, **settings):
    return np.array([sample.content() for sample in source(path, **settings).samples])


def test_spellings_of_a_class_are_joined_and_letters_arent(run, photos, cli):
    names = ["Daisy", "daisy", "daisy", "daisy ", "ros\u00e9", "rose\u0301", "a", "A"]
    found = source(tree("data", *(f"{name}/{index}.png" for index, name in enumerate(names))))
    assert found.classes == ["A", "a", "daisy", "ros\u00e9"]
    assert "'Daisy' as 'daisy'" in " ".join(found.notes)
    shutil.copytree(photos / "roses", "new/Roses ")
    assert json.loads(cli("evaluate", run.folder, "new", "--json").out)["images"] == 12


def save_greys(small, folder, convert, kind):
    greys = small[0][..., 1]
    for index, (grey, label) in enumerate(zip(greys, small[1], strict=True)):
        put(f"{folder}/{label}/{index:02}.{kind.lower()}", encode(convert(grey), kind))
    return greys


def test_ten_bits_in_sixteen_get_one_range_which_the_run_keeps(small, run, cli):
    greys = save_greys(small, "deep", lambda grey: np.uint16(grey) * 4, "PNG")
    assert np.abs(contents("deep")[..., 0] - np.int32(greys)).max() <= 1
    trained = train("deep", "split.folds=0")
    dark = np.uint16(greys[0] // 2)  # Alone, this looks like 8 bits.
    path = put("dark/a.png", encode(dark))
    (expected,) = trained.predict(np.uint8(dark * (255 / 1023) + 0.5))
    for form in (path, path.parent, path.read_bytes(), Image.open(path), dark):
        assert trained.predict(form)[0].probabilities == pytest.approx(expected.probabilities)
    # A run that kept no range shows the file as a viewer does.
    assert run.predict(path)[0].confidence == run.predict(np.uint8(dark / 257 + 0.5))[0].confidence


@pytest.mark.parametrize(
    ("black", "step", "kind"), [(np.float32(290), 1 / 8, "TIFF"), (np.uint16(29_000), 8, "PNG")]
)
def test_temperatures_need_their_range(small, black, step, kind):
    greys = save_greys(small, "deep", lambda grey: black + grey.astype(black.dtype) * step, kind)
    with pytest.raises(FlowersError, match=r"data\.value_range=\[29"):
        source("deep")
    found = contents("deep", value_range=[float(black), float(black) + 255 * step])
    assert np.array_equal(found[..., 0], greys)


@pytest.mark.parametrize(
    "store",
    [
        lambda images: images.reshape(12, -1),
        lambda images: images.transpose(0, 3, 1, 2).reshape(12, -1),
        lambda images: images.transpose(1, 2, 3, 0),
    ],
    ids=["rows by pixel", "rows by plane", "images last"],
)
@pytest.mark.parametrize("is_grey", [False, True])
def test_every_order_of_an_array_gives_the_same_pictures(small, store, is_grey):
    images = small[0][..., [1, 1, 1]] if is_grey else small[0]
    np.savez("a.npz", images=store(images), labels=small[1])
    assert np.array_equal(contents("a.npz"), images)


def test_a_stack_of_greys_with_the_images_last(small):
    np.savez("a.npz", images=small[0][..., 0].transpose(1, 2, 0), labels=small[1])
    assert np.array_equal(contents("a.npz"), small[0][..., :1])


@pytest.mark.parametrize(
    "store",
    [
        lambda image: image.astype(np.int32).tobytes(),
        lambda image: image.astype(np.int64).tobytes(),
        lambda image: image.transpose(2, 0, 1).tobytes(),
        lambda image: load_tensorflow().io.serialize_tensor(image).numpy(),
        lambda image: load_tensorflow().io.serialize_tensor(np.float32(image / 255)).numpy(),
    ],
    ids=["int32", "int64", "by plane", "tensor", "float tensor"],
)
def test_every_storage_of_a_records_pixels_gives_the_same_pictures(small, store):
    records.write(
        "a", [{"image": store(image), "label": label} for image, label in zip(*small, strict=True)]
    )
    assert np.array_equal(contents("a-*"), small[0])


NAMES = dict(enumerate(CLASSES))
LABEL_FILES = [
    json.dumps(CLASSES, indent=1),
    json.dumps(NAMES),
    json.dumps({name: number for number, name in reversed(NAMES.items())}, indent=1),
    json.dumps({"model_type": "vit", "id2label": NAMES}),
    "".join(f"item {{\n id: {number}\n name: '{name}'\n}}\n" for number, name in NAMES.items()),
    "tulips 2\ndaisy 0\nroses 1\n",
]


@pytest.mark.parametrize("text", LABEL_FILES)
def test_every_form_of_labels_file(text):
    assert labels.name_ids([0, 1, 2], put("names", "\ufeff" + text.replace("\n", "\r\n"))) == NAMES


def test_numbered_names_are_names():
    assert labels.name_ids([0, 1], put("names", "grade 1\ngrade 2")) == {0: "grade 1", 1: "grade 2"}


@given(
    st.sampled_from(LABEL_FILES),
    st.integers(0, 99),
    st.integers(0, 5),
    st.text('"{}[]:,0 \n', max_size=3),
)
def test_a_damaged_labels_file_gives_names_or_a_message(text, place, length, inserted):
    path = put("names", text[:place] + inserted + text[place + length :])
    try:
        assert list(labels.name_ids([0, 1, 2], path)) == [0, 1, 2]
    except FlowersError as error:
        assert "names" in str(error)


def test_a_possible_title_stops_training_and_not_predicting(small, run, cli):
    np.savez("a.npz", images=small[0], labels=small[1])
    put("labels.txt", "\n".join(["Flowers", *CLASSES]))
    assert "could be a title" in cli("train", "data.path=a.npz", fails=True).err
    assert len(rows(cli("predict", run.folder, "a.npz").out)) == 12


def table(heading, *cells):
    lines = (f"{index}.png,{index % 2},{cell}" for index, cell in enumerate(cells))
    return put("table.csv", "\n".join([f"path,label,{heading}", *lines]))


def test_is_valid_is_a_split_and_a_column_of_clinics_isnt():
    def splits(*column):
        return [sample.split for sample in source(table(*column)).samples]

    assert splits("is_valid", "TRUE", "False", "0") == ["validation", "train", "train"]
    assert splits("dataset", "north", "south") == [None, None]
    assert splits("dataset", "train", "test") == ["train", "test"]
    for cells, message in ((("1", "1", "0"), "true for most"), (("WAHR", "0"), "has WAHR")):
        with pytest.raises(FlowersError, match=message):
            splits("is_valid", *cells)


def test_masks_are_left_out_and_a_class_of_masks_isnt():
    photos = ["a/images/1.jpg", "b/scan (1).png", "mask/1.jpg", "b/my_mask.png"]
    masks = ["a/masks/1.png", "b/scan (1)_mask.png", "b/scan (1)_mask_1.png"]
    assert sorted(labelled(tree("data", *photos, *masks))) == sorted(photos)
    assert "Left out 3 masks" in " ".join(source("data").notes)
    with pytest.raises(FlowersError, match="photos and their masks"):
        source(tree(Path("pairs"), "images/1.png", "masks/1.png"))
