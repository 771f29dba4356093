"""A two-node Ray cluster at work. It runs in namespaces of its own, with only loopback."""

import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import psutil

TRAIN = [sys.executable, "-m", "flowers", "train", "split.folds=0", "model=mobilenet_v3"]


def start_cluster():
    home = Path("home").absolute()
    home.mkdir()
    # With a cluster file to describe it, Ray doesn't ask for cloud metadata.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(
        HOME=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Take 127.0.0.1, and look for no other address.
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(num_cpus=1, include_dashboard=False, node_ip_address="127.0.0.1")
    return cluster


def busy_workers():
    everything = psutil.process_iter(["cmdline"])
    return [one for one in everything if "ray::_Worker.run" in " ".join(one.info["cmdline"] or [])]


if __name__ == "__main__":
    photos, many = sys.argv[1:]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    cluster = start_cluster()

    extract = [f"data.path={many}", f"cluster={cluster.address}", "hydra.run.dir=spread"]
    spread = subprocess.Popen([*TRAIN, *extract])
    while not (workers := busy_workers()):
        assert spread.poll() is None, "it ended before a worker could be killed"
        time.sleep(0.05)
    workers[0].kill()
    assert spread.wait() == 0

    sweep = ["-m", "hydra/launcher=ray", f"data.path={photos}", "train.dropout=0.2,0.5"]
    environment = {**os.environ, "RAY_ADDRESS": cluster.address}
    subprocess.run([*TRAIN, *sweep, "hydra.sweep.dir=sweep"], check=True, env=environment)
