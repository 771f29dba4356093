"""Older libraries, containers and Windows, with stand-ins for what this machine isn't."""

import json
import os
import sys

import numpy as np
import pytest
from helpers import CLASSES, process, put, train

from flowers.system import console, parallel
from flowers.system import process as tuning


def test_plain_keras_of_the_oldest_allowed_version_opens_each_model(run, photos):
    process(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        "old",
        "keras==3.12.0",
    )
    runs = [
        run,
        *(train(photos, f"model={name}", "split.folds=0") for name in ("inception_v3", "dinov2")),
    ]
    script = """
import sys
sys.modules["flowers"] = None
import keras, numpy, PIL.Image
assert keras.__version__ == "3.12.0"
photo = numpy.array(PIL.Image.open(sys.argv[1]), "float32")[None]
print([numpy.array(keras.saving.load_model(path)(photo))[0].tolist() for path in sys.argv[2:]])
"""
    photo, models = photos / "roses/0.jpg", [one.folder / "model.keras" for one in runs]
    plain = json.loads(
        process(sys.executable, "-c", script, photo, *models, PYTHONPATH="old").stdout
    )
    own = [[one.predict(photo)[0].probabilities[name] for name in CLASSES] for one in runs]
    np.testing.assert_allclose(plain, own, atol=0.02)


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/jobs/mine", {"jobs/cpu.max": "400000 100000", "jobs/mine/cpu.max": "max 1"}, 4),
        (
            "3:cpu,cpuacct:/docker/1",
            {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_cpu_quotas_are_respected(groups, files, cores, tmp_path, monkeypatch):
    for name, content in files.items():
        put(tmp_path / "cgroup" / name, content)
    monkeypatch.setattr(parallel, "_OWN_CGROUPS", put("own", f"5:memory:/\n{groups}\n"))
    monkeypatch.setattr(parallel, "_CGROUP_ROOT", tmp_path / "cgroup")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert parallel.usable_cores() == cores


def test_a_windows_console_keeps_its_descriptor(monkeypatch):
    class Console:
        """Like Python's stream there, it fails once descriptor 2 is no longer the console."""

        written, original = "", os.fstat(2)

        def write(self, text):
            if not os.path.samestat(os.fstat(2), self.original):
                raise OSError(6, "The handle is invalid")
            self.written += text

        def flush(self):
            self.write("")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", Console())
        patch.setattr(sys, "platform", "win32")
        held_by_a_logger = sys.stderr
        with tuning.owned(), tuning.silenced():
            print("noise", file=sys.stderr)
            held_by_a_logger.write("warning\n")
            console.say("remark")
    assert held_by_a_logger.written == "warning\nremark\n"
