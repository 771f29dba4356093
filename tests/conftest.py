import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import draw_folder, on_small_model, train
from hypothesis import HealthCheck, settings

from flowers.cli import main
from flowers.system import cache_folder

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", HF_DATASETS_OFFLINE="1")
# For the workers, which start after this. They fill the cores, so idle threads would only spin.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One cache for all tests, which fetches the real weights. FLOWERS_TEST_CACHE keeps it."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    folder = Path(os.environ.get("FLOWERS_TEST_CACHE") or common / "cache")
    os.environ["FLOWERS_CACHE"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("FLOWERS_TEST_DATA"):
        pytest.skip("FLOWERS_TEST_DATA is unset")
    return Path(os.environ["FLOWERS_TEST_DATA"])


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes of twelve drawn flowers. Don't change them."""
    return draw_folder(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def run(photos, tmp_path_factory):
    return train(photos, output=tmp_path_factory.mktemp("outputs") / "run")


@pytest.fixture(scope="session")
def real_run(shared, tmp_path_factory):
    return train(shared / "flower_photos", output=tmp_path_factory.mktemp("real") / "run")


@pytest.fixture
def cold_cache(run, cache, tmp_path, monkeypatch):
    """A cache with the weights and the engine, and no features."""
    folder = tmp_path / "cache"
    for pattern in ("weights/mobilenet*/", "engines/mobilenet_v3-float32*/", "models/mobilenet*/"):
        for entry in cache.glob(pattern):
            with cache_folder.locked(entry):  # Another worker may be building it.
                shutil.copytree(entry, folder / entry.relative_to(cache))
    monkeypatch.setenv("FLOWERS_CACHE", str(folder))
    return folder


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs the command line in this process, which saves importing Keras each time."""
    monkeypatch.setattr(sys, "argv", list(sys.argv))

    def call(*arguments, fails=False):
        if arguments[0] == "train":
            arguments = on_small_model(arguments)
        capfd.readouterr()
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
        output = capfd.readouterr()
        assert bool(code) == fails, output.err
        assert "Traceback" not in output.err
        return output

    return call


@pytest.fixture(scope="module")
def browser():
    """It can reach nothing but this machine's loopback address."""
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    chromium = next(filter(None, map(shutil.which, names)), None)
    if not chromium:
        pytest.skip("Chromium isn't installed")
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[rules])
