"""Containers and Windows, with stand-ins for what this machine isn't."""

import os
import sys

import pytest
from helpers import put

from flowers.system import console, parallel
from flowers.system import process as tuning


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
