"""The GPU code, with the CPU standing in for the GPU."""

import sys

import numpy as np
import pytest
from helpers import SMALL, metrics, noise, process, put, settings

from flowers import FlowersError
from flowers.backbones import open_backbone
from flowers.engines import choosing, gpus
from flowers.engines.batches import FixedBatches

# Small images, because XLA is slow on a CPU.
STAND_IN = """
from dataclasses import replace
from flowers.backbones import ARCHITECTURES
from flowers.cli import main
from flowers.engines import gpus, keras_engine, replicas
gpus.usable_gpu, keras_engine._BATCH_SIZES["gpu"] = lambda: "stand-in", 6
for name, architecture in ARCHITECTURES.items():
    ARCHITECTURES[name] = replace(architecture, size=96, tuning_size=96)
"""
TUNE = ("train", SMALL, "device=gpu", "train=finetune", "train.blocks=1", "train.epochs=1")


def test_it_trains_and_fine_tunes_under_jax_without_tensorflow(photos):
    script = f'import sys; sys.modules["tensorflow"] = None\n{STAND_IN}\nmain()'
    arguments = (*TUNE, f"data.path={photos}", "split.validation=0", "hydra.run.dir=run")
    process(sys.executable, "-c", script, *arguments, KERAS_BACKEND="jax")
    found = metrics("run")
    assert (found["engine"], found["precision"]) == ("keras-jax", "mixed_float16")
    assert (found["finetune"]["kept_epoch"], found["test"]["accuracy"]) == (1, 1)


def test_extraction_and_fine_tuning_use_every_device(photos):
    script = f"""
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
{STAND_IN}
replicas.tensorflow_gpus = lambda: ["CPU:0", "CPU:1"]

from flowers.training.finetune.tuned_model import TunedModel
step, seen = TunedModel.step, []
def overflowing_once(model, inputs, labels, rate):
    if not seen:  # Only the second device's gradients overflow.
        loss = model.compute_loss
        def huge_on_second(*arguments, **options):
            is_second = tf.distribute.get_replica_context().replica_id_in_sync_group == 1
            is_first_step = model.optimizer.dynamic_scale.value == 2.0**10
            return loss(*arguments, **options) * tf.where(is_second & is_first_step, 1e9, 1.0)
        TunedModel.compute_loss = lambda _, *given, **named: huge_on_second(*given, **named)
    seen.append(model)
    return step(model, inputs, labels, rate)
TunedModel.step = overflowing_once
main()
one, other = seen[0].top.trainable_variables[0].value.values
assert one.device != other.device and (one.numpy() == other.numpy()).all()
assert seen[0].optimizer.inner_optimizer.iterations.numpy() == len(seen) - 1 > 0
"""
    arguments = (*TUNE, f"data.path={photos}", "hydra.run.dir=run")
    process(sys.executable, "-c", script, *arguments, "train.batch_size=7")
    found = metrics("run")
    assert (found["hardware"], found["test"]["accuracy"]) == ("2 x stand-in", 1)
    assert found["finetune"]["epochs"] == 1


@pytest.mark.parametrize("replicas", [1, 3])
def test_batches_shrink_to_fit_memory(replicas):
    def card(room):
        def predict(batch):
            assert len(batch) % replicas == 0
            if len(batch) > room:
                raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")
            return batch.reshape(len(batch), -1)

        return FixedBatches(predict, 128, replicas)

    images = [noise(seed, (2, 2, 3)) for seed in range(50)]
    assert np.array_equal(card(room=20)(images), np.reshape(images, (50, -1)))
    with pytest.raises(FlowersError, match="device=cpu"):
        card(room=0)(images)


def test_an_unusable_gpu_is_explained(monkeypatch, tmp_path, capfd):
    if gpus.usable_gpu():
        pytest.skip("this machine's GPU works")
    backbone = open_backbone(settings(SMALL).model)
    with pytest.raises(FlowersError, match="no GPU is usable"):
        choosing.choose_engine(backbone, "auto", "gpu")
    put(tmp_path / "bin/nvidia-smi", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert choosing.choose_engine(backbone, "auto", "auto").device == "cpu"
    assert '".[gpu]"' in capfd.readouterr().err
