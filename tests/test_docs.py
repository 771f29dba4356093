"""The commands and snippets in the docs, run in order as a reader would. For those of export.md,
see test_export.py."""

import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, noise, process, put, settings
from PIL import Image

import flowers
from flowers.runs import folder as run_folder
from flowers.system.framework import load_keras

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = re.compile(
    r"(?:^    (?:[A-Z_]+=\S+ )?|(?<=\| )`|(?<=`, )`)((?:flowers|python|make) [^`\n]+)", re.M
)
# Downloads and clusters have tests of their own, on local servers.
NEEDS_OTHERS = re.compile("dataset=flower_photos|cluster=|launcher=ray")
SHORTER = {
    "train=finetune": ["train.blocks=1", "train.epochs=1"],
    "sweep=optuna": ["hydra.sweeper.n_trials=2"],
}


def commands(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    found = [shlex.split(text, comments=True) for text in COMMAND.findall(prose)]
    for words in found:
        match words:
            case ["flowers", *arguments]:
                yield arguments
            case ["python", "train.py", *arguments]:
                yield ["train", *arguments]
            case ["make", "train", *variables]:
                yield ["train", *shlex.split(" ".join(variables).removeprefix("ARGS="))]
            case ["python", "-m", "benchmarks", name, *_]:
                process(sys.executable, "-m", "benchmarks", name, "--help", PYTHONPATH=str(ROOT))
            case _:
                process(*words, "--dry-run", "--directory", ROOT)


@pytest.fixture
def readers_files(photos):
    for name in ("photos", "my_photos", "new_photos", "more_photos"):
        shutil.copytree(photos, name)
    shutil.copytree(photos / "roses", "folder")
    for name in ("photo.jpg", "a.jpg"):
        shutil.copy(photos / "roses/0.jpg", name)
    Path("more").mkdir()
    Image.fromarray(noise(0)).save("more/a.png")
    Path("outputs").mkdir()
    experiment = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.S)
    put("my_configs/experiment/small.yaml", experiment[1])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_run(page, readers_files, run, cli, monkeypatch):
    text, listed = page.read_text(), list(commands(page))
    assert len(listed) >= len(re.findall(r"^    (flowers|python train.py) ", text, re.M))
    if page.name == "results.md":
        cli("convert", "photos", "shards", "--to", "tfrecord")
    if "resume=outputs/RUN" not in text:
        for name in ("RUN", "outputs/RUN"):
            Path(name).symlink_to(run.folder)
    if page.name == "data.md":
        flowers.records.write("data.tfrecords", [{"label": 1, "tokens": [2, 3]}] * 4, shards=2)

    for arguments, following in zip(listed, [*listed[1:], [""]], strict=False):
        if NEEDS_OTHERS.search(" ".join(arguments)):
            settings(*(one for one in arguments[1:] if one != "-m" and "," not in one))
            continue
        arguments += [extra for one in arguments for extra in SHORTER.get(one, ())]
        if arguments[0] == "train" and not arguments[-1].startswith("resume="):
            arguments.append("split.folds=0")
            if not any(one.startswith(("data=", "data.path=")) for one in arguments):
                arguments.append("data.path=photos")
        is_stopped = following[-1].startswith("resume=")
        with monkeypatch.context() as patch:
            if arguments[0] == "cache":
                patch.setenv("FLOWERS_CACHE", "own_cache")
            if is_stopped:
                kind = "sweep" if "-m" in arguments else "run"
                arguments.append(following[-1].replace("resume", f"hydra.{kind}.dir", 1))
                patch.setattr(run_folder, "finish", interrupt)
            output = cli(*arguments, fails=is_stopped)
        assert "Interrupted" in output.err if is_stopped else "Error" not in output.err


def interrupt(*_):
    raise KeyboardInterrupt


def test_the_python_snippets_run(readers_files, capfd):
    keras = load_keras()
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)])
    model.compile("sgd", "sparse_categorical_crossentropy")
    names = {"model": model}
    for snippet in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(snippet, names)
    assert "a.jpg roses" in capfd.readouterr().out
    assert np.isfinite(model.history.history["val_loss"]).all() and names["example"]["id"] < 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_extras_and_benchmarks_exist(page):
    text = page.read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(re.findall(r'"\.\[(\w+)\]"', text)) <= set(project["optional-dependencies"])
    for name in re.findall(r"python -m benchmarks ([a-z]\w+)", text):
        assert (ROOT / f"benchmarks/{name}.py").exists()
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert heading in [title.replace(" ", "-") for title in titles], target
