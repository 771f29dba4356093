import sys
from pathlib import Path

import numpy as np
from helpers import draw_folder, metrics, prepare, process, rows, unshare

# Its own processes too, so that Ray's all end with the test.
ISOLATED = ("--net", "--pid", "--fork", "--mount-proc", "--kill-child")


def test_two_nodes_extract_and_sweep_though_a_worker_is_killed(
    run, photos, cold_cache, cache, monkeypatch
):
    many = draw_folder(Path("many").absolute(), each=40, seed="killed")
    process(
        *unshare(*ISOLATED),
        sys.executable,
        Path(__file__).with_name("ray_scenario.py"),
        photos,
        many,
    )

    spread = metrics("spread")
    assert (spread["hardware"], spread["features"]["computed"]) == ("2 in a Ray cluster", 120)
    from_cluster = prepare(f"data.path={many}").features
    monkeypatch.setenv("FLOWERS_CACHE", str(cache))
    assert from_cluster.computed == 0
    assert np.array_equal(from_cluster.matrix, prepare(f"data.path={many}").features.matrix)

    assert [row["status"] for row in rows(Path("sweep/sweep.csv"))] == ["ok", "ok"]
    assert sum(metrics(f"sweep/{trial}")["features"]["computed"] for trial in "01") == 36
    assert abs(metrics("sweep/0")["validation"]["loss"] - run.metrics["validation"]["loss"]) < 1e-4


def test_a_local_ray_is_on_loopback_has_no_reporting_server_and_keeps_a_worker_on_each_card():
    script = """
import psutil, subprocess
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
from flowers.engines.ray_connection import connect
assert connect(None)["CPU"]
import ray
assert ray.get(ray.remote(lambda: 1).remote()) == 1
assert ray.util.get_node_ip_address() == "127.0.0.1"
commands = [part for one in psutil.process_iter() for part in one.cmdline()]
assert not any(part.endswith("/dashboard.py") for part in commands)

import os, time
from flowers.engines.ray_pool import WorkerPool
@ray.remote(num_gpus=1, num_cpus=0)
class Worker:
    def start(self):
        self.first_card = os.environ["CUDA_VISIBLE_DEVICES"]
    def run(self, number):
        time.sleep(0.02)
        return number, self.first_card, os.environ["CUDA_VISIBLE_DEVICES"]
found = []
def numbers():
    while len({card for _, card, _ in found}) < 2:
        yield numbers.count
        numbers.count += 1
numbers.count = 0
for result in WorkerPool(Worker.remote, 2).map(numbers()):
    found.append(result)
assert [number for number, _, _ in found] == list(range(numbers.count))
assert all(first == now for _, first, now in found)
"""
    process(*unshare(*ISOLATED), sys.executable, "-c", script, RAY_OVERRIDE_RESOURCES='{"GPU": 2}')
