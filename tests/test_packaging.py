import ast
import shutil
import sys

import pytest
from helpers import ROOT, metrics, process

# Each may import only from those before it.
LAYERS = [
    "data",
    "backbones",
    "features",
    "audit training",
    "results",
    "pipeline",
    "sweeps",
    "api",
    "commands",
]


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
        site / "flowers/results/report.html"
    ).exists()
    arguments = (f"data.path={photos}", "hydra.run.dir=run", "split.folds=0")
    process(sys.executable, site / "bin/flowers", "train", *arguments, PYTHONPATH=str(site))
    assert metrics("run")["test"] == run.metrics["test"]


def test_imports_go_one_way():
    rank = {name: index for index, layer in enumerate(LAYERS) for name in layer.split()}
    for path in (ROOT / "flowers").rglob("*.py"):
        own = path.relative_to(ROOT / "flowers").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if (
                isinstance(node, ast.ImportFrom)
                and node.module.startswith("flowers")
                and own in rank
            ):
                for alias in node.names:
                    imported = f"{node.module}.{alias.name}".split(".")[1]
                    assert rank.get(imported, -1) <= rank[own], f"{path} imports {imported}"
                    assert (own, imported) != ("data", "framework")
