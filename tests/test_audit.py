import shutil
from dataclasses import replace

import numpy as np
from helpers import encode, prepare, put, rows, train, with_splits
from PIL import Image

from flowers.audit.suspects import find_suspects
from flowers.reports import summary


def smaller_copy(path, scale=0.5, quality=60):
    image = Image.open(path)
    return encode(
        image.resize((int(image.width * scale), int(image.height * scale))), "JPEG", quality=quality
    )


def test_a_copy_of_a_training_image_is_counted_and_not_scored(photos):
    data = with_splits(photos, "data")
    put(data / "test/roses/copy.jpg", smaller_copy(photos / "daisy/5.jpg"))
    put(data / "train/roses/twin.jpg", (photos / "roses/6.jpg").read_bytes())
    run = train(data, split={"folds": 0})
    assert (
        run.metrics["counts"]["test"],
        run.metrics["test"]["images"],
    ) == (7, 6)
    tested = [row for row in rows(run.folder / "predictions.csv") if row["split"] == "test"]
    right = [row["label"] == row["predicted"] for row in tested if "copy" not in row["sample"]]
    assert run.metrics["test"]["accuracy"] == np.mean(right)
    assert run.metrics["audit"]["left_out_of_scores"] == run.metrics["audit"]["identical"] == 1
    near = [
        row for row in rows(run.folder / "duplicates.csv") if row["left_out_of_scores"] == "yes"
    ]
    assert [(row["sample"], row["other"]) for row in near] == [
        ("test/roses/copy.jpg", "train/daisy/5.jpg")
    ]


def test_test_labels_are_audited_and_never_reach_the_model(photos):
    honest, spoilt = with_splits(photos, "honest"), with_splits(photos, "spoilt")
    shutil.move(spoilt / "test/daisy/0.jpg", spoilt / "test/tulips/wrong.jpg")
    before = sorted(spoilt.rglob("*"))
    one, other = train(honest), train(spoilt)
    assert (
        np.array_equal(one.classifier.head.kernel, other.classifier.head.kernel)
        and sorted(spoilt.rglob("*")) == before
    )
    columns = ("sample", "label", "suggested", "split")
    first = [[row[key] for key in columns] for row in rows(other.folder / "suspects.csv")[:2]]
    assert ["test/tulips/wrong.jpg", "tulips", "daisy", "test"] in first
    assert "raises its score" in summary.describe(other)
    assert "raises its score" in (other.folder / "report.html").read_text()


def test_planted_wrong_labels_come_first(shared, real_run):
    data, rng = (
        prepare(f"data.path={shared / 'flower_photos'}"),
        np.random.default_rng(0),
    )
    entries, classes = list(data.selection.entries), data.selection.classes
    planted = rng.choice(len(entries), len(entries) // 20, replace=False)
    for row in planted:
        wrong = rng.choice([name for name in classes if name != entries[row].sample.label])
        entries[row] = replace(entries[row], sample=replace(entries[row].sample, label=str(wrong)))
    suspects = find_suspects(
        data.task, replace(data.selection, entries=entries), data.features.matrix
    )
    assert np.isin([one.row for one in suspects[: len(planted)]], planted).mean() >= 0.8
