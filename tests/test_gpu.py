"""The GPU code, with the CPU standing in for the GPU."""

import os
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SMALL, metrics, noise, process, put, settings
from packaging.requirements import Requirement

from flowers import FlowersError
from flowers.backbones import open_backbone, weights
from flowers.backbones.mobilenet_v3 import MOBILENET_V3_LARGE
from flowers.engines import choosing, compiling, gpu_probe, gpus, keras_engine
from flowers.engines.batches import FixedBatches

TUNE = ("train", SMALL, "device=gpu", "train=finetune", "train.blocks=1", "train.epochs=1")
STAND_IN = """
from benchmarks import gpu_stand_in
from flowers.cli import main
gpu_stand_in.install()
"""


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_rehearsal_passes_without_tensorflow_or_openvino(backend):
    put(
        "hide/sitecustomize.py",
        "import sys\nsys.modules.update(tensorflow=None, openvino=None, timm=None)",
    )
    Path("weights").mkdir()
    Path("weights/mobilenet_v3.safetensors").symlink_to(
        weights.locate(MOBILENET_V3_LARGE.weights, None)[0]
    )
    arguments = f"ARGS=--rehearse --models mobilenet_v3 --weights {Path('weights').absolute()}"
    command = ("make", "--directory", ROOT, "test-gpu", f"GPU_PYTHON={sys.executable}", arguments)
    said = process(*command, KERAS_BACKEND=backend, PYTHONPATH=str(Path("hide").absolute())).stdout
    assert f"keras-{backend}" in said and "in mixed_float16" in said
    assert "went on in batches of 8" in said


def test_one_gpu_compiles_only_a_long_job_keeps_the_code_and_skips_an_overflow(photos, cold_cache):
    script = f"""{STAND_IN}
import numpy as np
from flowers.engines import compiling
from flowers.training.finetune.tuner import Tuner
compiling.FEWEST_IMAGES_TO_TRAIN = 1
train, models = Tuner.train, []

def overflowing_first(tuner, epoch):
    models.append(tuner._model)
    before = tuner.weights()
    tuner._model.optimizer.dynamic_scale.assign(1e38)
    next(train(tuner, epoch))
    assert all(map(np.array_equal, before, tuner.weights()))
    assert tuner._model.optimizer.dynamic_scale.numpy() < 1e38
    tuner._model.optimizer.dynamic_scale.assign(2.0**10)
    return train(tuner, epoch)

Tuner.train = overflowing_first
main()
assert models[0].jit_compile
"""
    arguments = (*TUNE, f"data.path={photos}", "split.validation=0", "hydra.run.dir=run")
    said = process(sys.executable, "-c", script, *arguments, PYTHONPATH=str(ROOT)).stderr
    found = metrics("run")
    assert (found["engine"], found["precision"]) == ("keras-tensorflow", "mixed_float16")
    assert found["finetune"]["kept_epoch"] == 1 and found["test"]["accuracy"] > 0.6
    assert said.count("Compiling the model") == 1
    assert list(cold_cache.glob("compiled/tensorflow-*/.unlisted/*.pb"))


def test_several_gpus_share_extraction():
    script = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from test_engines import *
keras_engine.predictors.tensorflow_gpus = lambda: ["CPU:0", "CPU:1"]
model = small_model()
backbone = replace(backbone_of(model), build=small_model)
engine = keras_engine.keras_engine(backbone, "float32", "gpu", "stand-in")
assert (engine.hardware, engine.batch_size) == ("2 x stand-in", 256)
images = [noise(seed, (SIDE, SIDE, 3)) for seed in range(200)]
np.testing.assert_allclose(engine.start(1)(images), model(np.float32(images)), atol=1e-4)
"""
    process(sys.executable, "-c", script, PYTHONPATH=str(ROOT / "tests"))


def test_a_long_extraction_is_compiled_and_says_so(capfd):
    from test_engines import IMAGES, backbone_of, small_model

    engine = keras_engine.keras_engine(backbone_of(small_model()), "float32", "gpu", "the CPU")
    plain = engine.start(3_670)(IMAGES)
    assert "Compiling" not in capfd.readouterr().err
    compiled = engine.start(compiling.FEWEST_IMAGES_TO_PREDICT)(IMAGES)
    assert "Compiling" in capfd.readouterr().err
    np.testing.assert_allclose(compiled, plain, atol=1e-4)


FULL = [
    "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1 bytes",
    "Failed copying input tensor from CPU:0 to GPU:0: Dst tensor is not initialized.",
    "CUDNN_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    "failed to create cublas handle: CUBLAS_STATUS_ALLOC_FAILED",
    "CUDA_ERROR_OUT_OF_MEMORY",
]


@pytest.mark.parametrize("message", FULL)
def test_batches_shrink_to_fit_memory(message):
    def card(room):
        def predict(batch):
            assert len(batch) % 3 == 0
            if len(batch) > room:
                raise RuntimeError(message)
            return batch.reshape(len(batch), -1)

        return FixedBatches(predict, 128, replicas=3)

    images = [noise(seed, (2, 2, 3)) for seed in range(50)]
    assert np.array_equal(card(room=20)(images), np.reshape(images, (50, -1)))
    with pytest.raises(FlowersError, match="device=cpu"):
        card(room=0)(images)


def test_jax_keeps_its_weights_when_an_allocation_really_fails():
    script = """
import resource
import keras, numpy as np, psutil
from flowers.engines.batches import FixedBatches
from flowers.engines.predictors import OnOneDevice
images = keras.Input((16, 16, 3))
wide = keras.ops.sort(keras.layers.Dense(1 << 14)(images), axis=1)  # 17 MB an image.
model = keras.Model(images, wide[:, 0, 0, :8])
network, image = FixedBatches(OnOneDevice(model, "gpu"), 1), np.ones((16, 16, 3), "float32")
expected = network([image])
limit = psutil.Process().memory_info().vms + (300 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
network.size = 32
np.testing.assert_allclose(network([image]), expected, atol=1e-4)
assert network.size < 32
"""
    process(sys.executable, "-c", script, KERAS_BACKEND="jax")


def test_a_card_too_full_to_build_the_model_is_explained():
    from dataclasses import replace

    def build():
        raise RuntimeError(FULL[1])

    backbone = replace(open_backbone(settings(SMALL).model), build=build)
    with pytest.raises(FlowersError, match="too little free memory"):
        keras_engine.keras_engine(backbone, "float32", "gpu", "the CPU").start(1)


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """A machine with an NVIDIA driver. The file holds what that says of itself."""
    put("bin/nvidia-smi", f"#!/bin/sh\ncat {tmp_path}/driver").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return put("driver", f"Tesla V100, {tmp_path}")


def probe_that(monkeypatch, code):
    counting = f"import os, sys; open('tries', 'a').write('x')\n{code}"
    monkeypatch.setattr(gpus, "_PROBE", (sys.executable, "-c", counting))


def test_a_gpu_that_crashes_gives_way_with_the_librarys_reason(driver, run, monkeypatch, capfd):
    probe_that(monkeypatch, "os.write(2, b'F0000 CUDNN_STATUS_EXECUTION_FAILED\\n'); os.abort()")
    monkeypatch.setattr(gpus, "_installed_libraries", lambda: ["nvidia_cudnn_cu12-9.24"])
    backbone = open_backbone(settings(SMALL).model)
    for _ in range(2):
        assert choosing.choose_engine(backbone, "auto", "auto").device == "cpu"
        said = capfd.readouterr().err
        assert "CUDNN_STATUS_EXECUTION_FAILED" in said and "pip install" not in said
    assert Path("tries").read_text() == "x"
    with pytest.raises(FlowersError, match="CUDNN_STATUS_EXECUTION_FAILED"):
        choosing.choose_engine(backbone, "auto", "gpu")

    probe_that(monkeypatch, "print('Tesla V100')")
    driver.write_text(driver.read_text() + " updated")
    assert [gpus.verdict().name, gpus.verdict().name] == ["Tesla V100"] * 2
    assert Path("tries").read_text() == "xxx"


def test_a_full_card_isnt_remembered_as_broken(driver, monkeypatch):
    probe_that(monkeypatch, "sys.exit('CUDA_ERROR_OUT_OF_MEMORY')")
    assert "Stop other programs" in gpus.verdict().problem
    probe_that(monkeypatch, "print('Tesla V100')")
    assert gpus.verdict().name


def test_the_real_probe_finds_the_cuda_libraries_missing(driver):
    gpu_probe.convolve()
    put("random.py", "raise SystemExit('a file of the user')")
    verdict = gpus.verdict()
    if not verdict.name:
        assert '".[gpu]"' in verdict.problem


def test_device_cpu_hides_the_card_before_keras_starts(driver, run, photos):
    script = """
import os, sys
seen = []
def note(event, details):
    if event == "import" and details[0] == "tensorflow":
        seen.append(os.environ.get("CUDA_VISIBLE_DEVICES"))
sys.addaudithook(note)
from flowers.cli import main
main()
assert seen == ["-1"], seen
"""
    arguments = ("train", SMALL, f"data.path={photos}", "device=cpu", "split.folds=0")
    assert "GPU" not in process(sys.executable, "-c", script, *arguments).stderr


def test_the_gpu_extra_takes_a_cudnn_for_tensorflow_and_for_older_cards():
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    own, tensorflows = (
        next(Requirement(text).specifier for text in listed if text.startswith("nvidia-cudnn"))
        for listed in (extra["gpu"], metadata.requires("tensorflow"))
    )
    oldest = next(clause.version for clause in tensorflows if clause.operator == ">=")
    assert oldest in own and "9.11.0" not in own
