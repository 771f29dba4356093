"""The report in real Chromium, and the dashboards in a real TensorBoard."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
import requests
from helpers import draw_folder, free_port, noise, put, rows, train

from flowers.system import csv_files

HOSTILE = ["<script>alert(1)<script>", "=1+1\x1b[2J"]


@pytest.fixture(scope="module")
def hostile(photos, tmp_path_factory):
    data = draw_folder(tmp_path_factory.mktemp("hostile"), classes=HOSTILE)
    put(
        data / HOSTILE[0] / '"><img src=x onerror=alert(1)>.jpg',
        (photos / "roses/11.jpg").read_bytes() + b"x",
    )
    (data / HOSTILE[1] / "11.jpg").unlink()
    put(data / HOSTILE[1] / "<b>.jpg", "unreadable")
    return train(data, output=tmp_path_factory.mktemp("outputs") / "run")


@pytest.fixture(scope="module")
def visit(browser):
    def open_report(run):
        page, surprises = browser.new_page(viewport={"width": 1000, "height": 800}), []
        for event in ("request", "dialog", "console"):
            page.on(event, surprises.append)
        page.goto((run.folder / "report.html").absolute().as_uri())
        assert [
            one for one in surprises if not getattr(one, "url", "").startswith(("file:", "data:"))
        ] == []
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1000
        assert page.locator("#classes tbody tr").count() == len(run.classes)
        return page

    return open_report


def test_the_report_of_two_classes_keeps_names_as_text(hostile, visit):
    page = visit(hostile)
    assert (
        page.inner_text("h1") == f"{hostile.metrics['cross_validation']['accuracy']:.1%} accuracy"
    )
    assert page.locator("script").count() == 0 and page.locator("figure img").count() >= 2
    for text in (
        HOSTILE[0],
        "onerror=alert(1)>.jpg",
        "<b>.jpg",
        "cross-validated",
        "flowers train",
    ):
        assert text in page.inner_text("body")


def test_the_report_of_200_classes(visit):
    images = np.array([noise(seed, (6, 6, 3)) for seed in range(400)])
    page = visit(
        train(
            (images, [f"class {seed // 2}" for seed in range(400)]),
            "train.epochs=2",
            "split.folds=2",
        )
    )
    assert page.locator("img.heat").count() == 1 and "top 5" in page.inner_text("table")
    assert page.evaluate("document.documentElement.scrollHeight") < 6000


def test_names_stay_text_in_tables_and_on_the_terminal(hostile, photos, cli):
    for path in hostile.folder.glob("*.csv"):
        assert not any(cell.startswith("=") for row in rows(path) for cell in row.values())
    assert {row["label"] for row in csv_files.read(hostile.folder / "split.csv")} == set(HOSTILE)
    assert "'=1+1\\x1b[2J" in cli("predict", hostile.folder, photos / "roses/0.jpg").out


def test_tensorboard_has_data_in_every_tab(run, hostile, photos, cli):
    cli(
        "train",
        "-m",
        f"data.path={photos}",
        "train.dropout=0.1,0.3",
        "hydra.sweep.dir=outputs/sweep",
    )
    for name, earlier in (("plain", run), ("hostile", hostile)):
        shutil.copytree(earlier.folder / "tensorboard", f"outputs/{name}/tensorboard")
    port = free_port()
    arguments = [
        "--logdir",
        "outputs",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--load_fast",
        "false",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "tensorboard.main", *arguments], stderr=subprocess.DEVNULL
    )
    session = requests.Session()
    session.trust_env = False
    base = f"http://127.0.0.1:{port}/data/plugin"

    def get(route, **query):
        response = session.get(f"{base}/{route}", params=query, timeout=60)
        response.raise_for_status()
        return response

    try:
        for _ in range(120):
            time.sleep(0.5)
            with suppress(requests.ConnectionError):
                if len(get("pr_curves/tags").json()) == 5:
                    break
        plain = {"run": "plain/tensorboard"}
        assert len(get("scalars/scalars", **plain, tag="loss/validation").json()) == 8
        assert set(get("images/tags").json()[plain["run"]]) == {
            "cross_validation/confusion_matrix",
            "cross_validation/mistakes",
        }
        (curve,) = get("pr_curves/pr_curves", **plain, tag="cross_validation_pr/daisy").json()[
            plain["run"]
        ]
        assert curve["recall"][0] == 1 and curve["true_positives"][0] == 12
        assert len(get("projector/tensor", **plain, name="features").content) == 36 * 256 * 4
        assert "daisy\t" in get("projector/metadata", **plain, name="features").text
        assert get("projector/sprite_image", **plain, name="features").content.startswith(
            b"\xff\xd8"
        )
        query = {
            "experimentName": "",
            "startIndex": 0,
            "sliceSize": 99,
            "allowedStatuses": ["STATUS_UNKNOWN"],
        }
        groups = session.post(f"{base}/hparams/session_groups", json=query).json()["sessionGroups"]
        assert len(groups) == 5 and len({frozenset(group["hparams"]) for group in groups}) == 1
        assert {group["hparams"]["train.dropout"] for group in groups} == {0.1, 0.2, 0.3}
        assert all(group["metricValues"] for group in groups)
    finally:
        server.kill()
