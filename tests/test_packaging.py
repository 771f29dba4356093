import shutil
import sys

import pytest
from helpers import ROOT, SMALL, metrics, process


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_trains_in_another_folder(route, photos, run, tmp_path):
    clone, site = tmp_path / "clone", tmp_path / "site"
    for name in ("flowers", "conf"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    pip = (sys.executable, "-m", "pip", "--quiet")
    if route == "wheel":
        process(*pip, "wheel", "--no-deps", clone)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ("git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for step in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "Copy")):
            process(*git, *step)
        package = f"git+{clone.as_uri()}"
    process(*pip, "install", "--no-deps", "--target", site, package)
    shutil.rmtree(clone)
    assert (site / "flowers/conf/data/npy.yaml").exists() and (
        site / "flowers/reports/report.html"
    ).exists()
    arguments = (f"data.path={photos}", "hydra.run.dir=run", "split.folds=0", SMALL)
    process(sys.executable, site / "bin/flowers", "train", *arguments, PYTHONPATH=str(site))
    assert metrics("run")["test"] == run.metrics["test"]
