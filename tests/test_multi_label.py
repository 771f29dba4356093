"""Several labels for an image, or none."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    SPLIT,
    encode,
    metrics,
    noise,
    put,
    rows,
    save_parquet,
    save_webdataset,
    source,
    train,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from sklearn import metrics as reference

import flowers
from flowers import FlowersError, records
from flowers.data import tags
from flowers.data.images.decode import decode
from flowers.data.quick_selection import select_quickly
from flowers.data.samples import Entry, Sample
from flowers.data.split import divide
from flowers.training.tasks import MULTI_LABEL

NAMES = ["leaf miner", "rust", "scab"]
IDS = [[0, 1], [], [2], [0, 1, 2], [1], [0, 2]] * 2
TAGS = [[NAMES[number] for number in ids] for ids in IDS]
FLAGS = np.array([[int(number in ids) for number in range(3)] for ids in IDS])
IMAGES = np.stack([noise(seed) for seed in range(len(IDS))])
FILES = [encode(image) for image in IMAGES]


def table(header, cells, **settings):
    lines = [f"{put(f'{n}.png', FILES[n])},{cell}" for n, own in enumerate(cells) for cell in own]
    return put("t.csv", "\n".join([f"path,{header}", *lines])), settings


def shard(label_of, **settings):
    put("labels.txt", "\n".join(NAMES))
    examples = [{"image": image, **label_of(index)} for index, image in enumerate(FILES)]
    return records.write("a.tfrecord", examples)[0], settings


FORMS = {
    "cell": lambda: table("tags", [["; ".join(own[::-1])] for own in TAGS], label_separator=";"),
    "printed list": lambda: table("labels", [[f'"{own}"'] for own in TAGS]),
    "columns": lambda: table(",".join(NAMES), [[",".join(map(str, row))] for row in FLAGS]),
    "rows": lambda: table("label", [own or [""] for own in TAGS]),
    "record ids": lambda: shard(lambda index: {"label": np.array(IDS[index], int)}),
    "record flags": lambda: shard(lambda index: {"labels": np.float32(FLAGS[index])}),
    "record text": lambda: shard(lambda index: {"labels": TAGS[index]}),
    "record features": lambda: shard(
        lambda index: dict(zip(NAMES, FLAGS[index], strict=True)), label_key=NAMES
    ),
    "array flags": lambda: ({"x": IMAGES, "y": FLAGS, "class_names": NAMES}, {}),
    "array ids": lambda: ({"x": IMAGES, "y": IDS, "class_names": NAMES}, {}),
    "array text": lambda: ((IMAGES, TAGS), {}),
    "parquet": lambda: (save_parquet("a.parquet", FILES, NAMES, label=IDS), {}),
    "webdataset": lambda: (
        save_webdataset(
            "a.tar", ({"png": FILES[n], "json": {"labels": TAGS[n]}} for n in range(12))
        ),
        {},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels(form):
    data, settings = FORMS[form]()
    found = source(data, **settings)
    assert found.classes == NAMES
    assert [sample.label for sample in found.samples] == [tuple(own) for own in TAGS]


@pytest.mark.parametrize(
    ("name", "form"), [("d", "directory"), ("d", "tfrecord"), ("d.npz", "npy"), ("d.npy", "npy")]
)
def test_converting_and_streaming_keep_labels_and_split(name, form, cli):
    def content(path):
        found = select_quickly(source(path), SPLIT)
        pixels = (decode(entry.sample.content(), 299).tobytes() for entry in found.entries)
        return found.classes, sorted(zip(pixels, found.labels.tolist(), found.splits, strict=True))

    path, _ = FORMS["columns"]()
    cli("convert", path, name, "--to", form)
    assert content(name) == content(path)
    ((_, labels),) = flowers.dataset(name, image_size=8)
    assert labels.dtype == np.float32 and sorted(labels.numpy().tolist()) == sorted(FLAGS.tolist())


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (["daisy", "daisy wilted", "wilted daisy"], " "),
        (["clear primary", "clear primary water", "haze primary", "haze", "haze water"], " "),
        (["cat", "dog", "cat|dog"], "|"),
        (["red rose", "white rose", "rose", "red tulip"], None),
        (["tiger", "shark", "tiger shark", "cat"], None),
        (["apple, rust", "apple, scab", "pear, rust", "pear, scab", "background"], None),
    ],
)
def test_tags_in_one_cell_are_told_from_names_with_spaces(labels, separator):
    error = tags.undivided(labels)
    assert f"data.label_separator='{separator}'" in str(error) if separator else error is None


def test_what_was_one_class_for_each_image_still_is():
    one_hot = np.eye(3)[np.arange(12) % 3]
    one_hot[0] = 0
    assert [one.label for one in source((IMAGES, one_hot)).samples][:3] == [None, "1", "2"]
    path, _ = table("label", [["a", "b"], *[["a"], ["b"]] * 5])
    assert not source(path).is_multi_label and "data.label_separator" in source(path).warnings[0]
    path, _ = table("label", [["a b"], ["b a"]])
    assert source(path, label_separator="").classes == ["a b", "b a"]
    with pytest.raises(FlowersError, match="label_separator"):
        source(path)


@given(st.integers(0, 1000))
def test_a_rare_label_reaches_every_split(seed):
    rng = random.Random(seed)
    labels = [tuple(name for name in "abc" if rng.random() < 0.5) for _ in range(100)]
    labels[:4] = [(*label, "rare") for label in labels[:4]]
    entries = [Entry(Sample(str(n), one, bytes), f"{seed} {n}") for n, one in enumerate(labels)]
    splits = divide(entries, SPLIT).splits
    assert Counter(splits[:4]) == {"train": 2, "validation": 1, "test": 1}
    assert 7 <= splits.count("test") <= 13


@given(st.integers(0, 1000))
def test_scores_are_those_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = np.uint8(np.vstack([FLAGS, rng.random((20, 3)) < 0.3]))
    probabilities = np.round(0.3 * labels + 0.7 * rng.random(labels.shape), 1)  # With ties.
    found = MULTI_LABEL.measure(probabilities, labels, NAMES)
    decided = probabilities >= 0.5
    assert [found["mean_average_precision"], found["macro_f1"]] == pytest.approx(
        [
            reference.average_precision_score(labels, probabilities),
            reference.f1_score(labels, decided, average="macro"),
        ]
    )
    assert found["by_class"]["rust"]["recall"] == reference.recall_score(
        labels[:, 1], decided[:, 1]
    )


def test_each_label_is_calibrated_by_itself():
    rng = np.random.default_rng(0)
    true_logits = rng.normal([0, -3], 2, (8000, 2))
    labels = np.uint8(rng.random(true_logits.shape) < MULTI_LABEL.probabilities(true_logits))
    distorted = true_logits * [2.5, 0.6] + [1, -1]
    calibration = MULTI_LABEL.calibrate(distorted, labels)
    assert np.abs(calibration.apply(distorted) - true_logits).mean() < 0.15
    common, rare = calibration.task.thresholds
    assert rare < common < 0.5


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Each picture has any of three shapes. The last row's labels lack its disc."""
    folder, rng, lines = tmp_path_factory.mktemp("shapes"), random.Random(0), ["path,tags"]
    for number in range(90):
        picture = Image.fromarray(noise(number, (6, 6, 3)) // 3).resize((96, 96))
        chosen = [name for name in ("disc", "box", "bars") if rng.random() < 0.45 or number == 89]
        draw, places = ImageDraw.Draw(picture), rng.sample([(4, 4), (52, 6), (6, 52), (52, 52)], 3)
        for name, (x, y) in zip(chosen, places, strict=False):
            box = (x, y, x + rng.randint(28, 40), y + rng.randint(28, 40))
            if name == "bars":
                for offset in range(0, 40, 8):
                    draw.line((x + offset, y, x + offset, box[3]), "white", 3)
            else:
                (draw.ellipse if name == "disc" else draw.rectangle)(
                    box, "red" if name == "disc" else "lime"
                )
        picture.save(folder / f"{number}.png")
        lines.append(f"{number}.png,{' '.join(chosen[number == 89 :])}")
    return put(folder / "tags.csv", "\n".join(lines))


@pytest.fixture(scope="module")
def tagged(shapes, tmp_path_factory):
    return train(shapes, "data.label_separator= ", output=tmp_path_factory.mktemp("tagged") / "run")


def test_a_run_scores_audits_and_reports(tagged):
    found = tagged.metrics
    assert (found["task"], found["format_version"], found.get("failed")) == ("multi_label", 2, None)
    score = found[found["headline"]]
    assert score["mean_average_precision"] > 0.95 and score["macro_f1"] > 0.9
    first = rows(tagged.folder / "suspects.csv")[0]
    assert (first["sample"], first["label"], first["suggested"]) == (
        "89.png",
        "bars|box",
        "bars|box|disc",
    )
    assert "mean average precision" in (tagged.folder / "report.html").read_text()


def test_predicting_evaluating_and_exporting(tagged, shapes, cli):
    found = rows(cli("predict", tagged.folder, shapes).out)
    thresholds = tagged.metrics["thresholds"]
    for row in found:
        over = [
            name for name in thresholds if float(row[f"probability_{name}"]) >= thresholds[name]
        ]
        assert row["predicted"] == "|".join(over)
    assert {"", "bars|box|disc"} < {row["predicted"] for row in found}
    scores = json.loads(cli("evaluate", tagged.folder, shapes, "--json").out)
    assert scores["images"] == 90 and scores["exact_match"] > 0.9
    cli("export", tagged.folder, "--to", "keras", "--output", "m.keras")
    assert list(map(float, Path("m.thresholds.txt").read_text().split())) == [*thresholds.values()]
    image = np.float32(Image.open(shapes.parent / "0.png"))[None]
    expected = [float(found[0][f"probability_{name}"]) for name in tagged.classes]
    assert np.asarray(tagged.model(image))[0] == pytest.approx(expected, abs=0.05)


def test_a_sweep_ranks_by_mean_average_precision(shapes, cli):
    data = f"data.path={shapes}", "data.label_separator= ", "train.epochs=1"
    cli("train", "-m", *data, "seed=0,1", "hydra.sweep.dir=sweep")
    assert float(rows(Path("sweep/sweep.csv"))[0]["validation_mean_average_precision"]) > 0.9
    assert list(metrics("sweep/best")["thresholds"]) == ["bars", "box", "disc"]
