import shutil
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import FLOWERS, SMALL, metrics, noise, put, rows, settings, source, train
from PIL import Image, ImageDraw

import flowers
from flowers.backbones import ARCHITECTURES, open_backbone
from flowers.data.images.decode import decode
from flowers.training.finetune import finetuning, tuner
from flowers.training.tasks import Score

TUNE = ("train=finetune", "train.blocks=1", "train.epochs=2", "split.validation=0")


@pytest.fixture(scope="module")
def tuned(photos, tmp_path_factory):
    return train(photos, *TUNE, output=tmp_path_factory.mktemp("tuned"))


def changed_layers(run):
    pretrained = open_backbone(settings(f"model={run.metrics['backbone']['name']}").model).build()
    return {
        layer.name
        for layer in run.model.get_layer("backbone").layers
        if not all(
            map(np.array_equal, layer.get_weights(), pretrained.get_layer(layer.name).get_weights())
        )
    }


def test_only_the_top_blocks_change_and_predictions_use_them(tuned, run, photos):
    found = tuned.metrics
    assert found["finetune"]["kept_epoch"] == 2 and found["headline"] == "test"
    assert found["backbone"]["weights_sha256"] != run.metrics["backbone"]["weights_sha256"]
    assert changed_layers(tuned) == {"last_convolution", "final_features"}
    assert not list(tuned.folder.glob("checkpoint*"))
    assert "The fine-tuned model was kept" in (tuned.folder / "report.html").read_text()
    for row in rows(tuned.folder / "predictions.csv"):
        (prediction,) = tuned.predict(photos / row["sample"])
        assert prediction.predicted == row["predicted"]
        assert prediction.confidence == pytest.approx(float(row["confidence"]), abs=1e-4)


def test_a_killed_run_resumes_to_the_same_model_and_refuses_changes(
    tuned, photos, cli, monkeypatch
):
    data, folder = shutil.copytree(photos, Path("own")).absolute(), Path("run").absolute()
    with Path("log").open("w") as log:
        command = [*FLOWERS, "train", "data.path=own", *TUNE, SMALL, "hydra.run.dir=run"]
        running = subprocess.Popen(command, stderr=log)
    while running.poll() is None and not (folder / "checkpoint.npz").exists():
        time.sleep(0.02)
    running.kill()
    assert running.wait() and f"resume={folder}" in Path("log").read_text()
    kept = {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}

    monkeypatch.chdir(photos)
    error = cli("train", f"resume={folder}", "train.epochs=3", fails=True).err
    assert "train.epochs was 2 and is now 3" in error
    assert "Can't continue" in cli("train", f"hydra.run.dir={folder}", fails=True).err
    (data / "daisy/0.jpg").rename(data / "roses/moved.jpg")
    assert "have changed" in cli("train", f"resume={folder}", fails=True).err
    (data / "roses/moved.jpg").rename(data / "daisy/0.jpg")
    assert {path: path.read_bytes() for path in kept} == kept

    said = cli("train", f"resume={folder}").err
    assert "1 of 2 epochs done" in said and "Expected time" in said
    for key in ("backbone", "test", "finetune"):
        assert metrics(folder)[key] == tuned.metrics[key]
    assert not list(folder.glob(".partial*"))
    assert "no unfinished" in cli("train", f"resume={folder}", fails=True).err


def test_a_sweep_resumes_in_mid_trial(photos, cli, monkeypatch):
    verdicts, weights, chosen = [Score(1.0, 0.1), None, Score(0.5, 0.1)], [], []

    def validate(self):
        weights.append(self.weights())
        if (verdict := verdicts.pop(0)) is None:
            raise KeyboardInterrupt
        return verdict

    def backbone(self):
        chosen.append(self.weights())
        raise KeyboardInterrupt

    monkeypatch.setattr(tuner.Tuner, "validate", validate)
    monkeypatch.setattr(tuner.Tuner, "backbone", backbone)
    cli("train", "-m", f"data.path={photos}", *TUNE[:3], "hydra.sweep.dir=sweep", fails=True)
    plan = Path("sweep/sweep.json").read_text()
    assert "Can't continue" in cli("train", "resume=sweep", "seed=1", fails=True).err
    assert Path("sweep/sweep.json").read_text() == plan and not list(Path().rglob("trial.json"))
    assert "part of a sweep" in cli("train", "resume=sweep/0", fails=True).err

    assert "1 of 2 epochs done" in cli("train", "resume=sweep", fails=True).err
    first, second, second_again = weights
    assert all(map(np.array_equal, second, second_again))
    assert all(map(np.array_equal, chosen[0], second)) and not np.array_equal(first[0], second[0])
    monkeypatch.setattr(tuner, "_policy", lambda engine: "mixed_float16")
    assert "would now run on" in cli("train", "resume=sweep", fails=True).err


@pytest.mark.parametrize("rate", [100.0, 1e30])
def test_it_never_ends_worse_than_its_start(rate, run, photos):
    ruined = train(
        photos,
        "train=finetune",
        train={"blocks": 1, "epochs": 1, "learning_rate": rate, "batch_size": 8},
    )
    assert ruined.metrics["finetune"]["kept_epoch"] == 0
    assert [ruined.metrics[key] for key in ("validation", "test", "backbone")] == [
        run.metrics[key] for key in ("validation", "test", "backbone")
    ]


def test_the_whole_network_in_bfloat16(photos, monkeypatch, tmp_path):
    shutil.copytree(photos, "own", ignore=shutil.ignore_patterns("[1-9]*.jpg"))
    monkeypatch.setattr(tuner, "_PROCESSOR", put(tmp_path / "cpuinfo", "flags: avx512_bf16"))
    policy = tuner._policy(SimpleNamespace(precision="int8"))
    monkeypatch.setattr(tuner, "_policy", lambda engine: policy)
    whole = train("own", "model.size=32", "train=finetune", train={"blocks": 99, "epochs": 1})
    assert whole.metrics["finetune"]["precision"] == "mixed_bfloat16"
    assert {"stem", "final_features"} <= changed_layers(whole)
    assert {layer.dtype_policy.name for layer in whole.model.layers} == {"float32"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train.blocks=3"], "Only train=finetune"),
        (["train=finetune", "train.blocks=0"], "at least 1"),
        (["train=finetune", "train.head.dropout=2"], "train.head.dropout must be"),
        (["train=finetune", "split.folds=5"], "several split.seed"),
        (["train.views=-1"], "train.views must be"),
        (["resume=nowhere"], "no unfinished"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    error = cli("train", *arguments, fails=True).err
    assert message in error and error.count("\n") == 1


def test_arrays_resume_after_running_out_of_memory(photos, monkeypatch):
    from flowers.training.finetune.tuned_model import TunedModel

    def exhausted(*_, **__):
        raise RuntimeError("RESOURCE_EXHAUSTED")

    samples = source(photos).samples
    arrays = [decode(one.content(), 64) for one in samples], [one.label for one in samples]
    with monkeypatch.context() as patch:
        patch.setattr(TunedModel, "train_on_batch", exhausted)
        with pytest.raises(flowers.FlowersError, match=r"lower train\.batch_size"):
            train(arrays, *TUNE[:3], output="run")
    with pytest.raises(flowers.FlowersError, match="Repeat that call"):
        flowers.train(resume="run")

    # The tuned model is kept where it does better on validation.
    verdicts = [Score(0.5, 1.0), Score(0.5, 0.9), Score(0.5, 1.0)]
    monkeypatch.setattr(finetuning, "_score", lambda *_: verdicts.pop(0))
    found = train(arrays, *TUNE[:3], resume="run").metrics
    assert found["finetune"]["kept_epoch"] and not verdicts
    assert found["backbone"]["weights_sha256"] != ARCHITECTURES["mobilenet_v3"].weights.sha256


def clock_face(rng, is_narrow):
    """Two hands at a narrow or a wide angle, which pooled features hardly tell apart."""
    picture = Image.fromarray(noise(rng.integers(10**6), (6, 6, 3)) // 3).resize((64, 64))
    start, draw = rng.uniform(0, 2 * np.pi), ImageDraw.Draw(picture)
    x, y = rng.uniform(26, 38, 2)
    for angle in (start, start + rng.uniform(*((1.1, 1.3) if is_narrow else (1.45, 1.65)))):
        draw.line([(x, y), (x + 20 * np.cos(angle), y + 20 * np.sin(angle))], "white", 3)
    return np.asarray(picture)


def test_it_gains_on_pictures_that_the_frozen_features_separate_badly():
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    images = [clock_face(rng, label) for label in labels]
    tune = {"blocks": 12, "epochs": 5, "learning_rate": 5e-4}
    found = train((images, labels), "model.size=64", "train=finetune", "split.test=0.3", train=tune)
    before = found.metrics["finetune"]["test_accuracy_before"]
    assert found.metrics["test"]["accuracy"] > before + 0.05
    assert f"against {before:.1%} before" in (found.folder / "report.html").read_text()
