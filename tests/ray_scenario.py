"""A two-node Ray cluster at work. It runs in namespaces of its own, with only loopback."""

import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import psutil

photos, many = sys.argv[1:]
home = Path("home").absolute()
home.mkdir()
# With a cluster file to describe it, Ray doesn't ask for cloud metadata.
(home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
QUIET = {
    "HOME": str(home),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
RAY, ADDRESS = Path(sys.executable).with_name("ray"), "127.0.0.1:6379"
TRAIN = [sys.executable, "-m", "flowers", "train", "split.folds=0"]
NODE = [
    "--node-ip-address=127.0.0.1",
    "--num-cpus=1",
    "--object-store-memory=100000000",
    "--disable-usage-stats",
]


def named(word):
    return [
        one
        for one in psutil.process_iter(["cmdline"])
        if word in " ".join(one.info["cmdline"] or [])
    ]


subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
for role in (["--head", "--include-dashboard=false"], [f"--address={ADDRESS}"]):
    subprocess.run([RAY, "start", *role, *NODE], check=True, env={**os.environ, **QUIET})

spread = subprocess.Popen(
    [*TRAIN, f"data.path={many}", f"cluster={ADDRESS}", "hydra.run.dir=spread"]
)
while not (workers := named("ray::_compute")):
    assert spread.poll() is None, "it ended before a worker could be killed"
    time.sleep(0.05)
workers[0].kill()
assert spread.wait() == 0

sweep = [
    "-m",
    "hydra/launcher=ray",
    f"data.path={photos}",
    "train.dropout=0.2,0.5",
    "hydra.sweep.dir=sweep",
]
subprocess.run([*TRAIN, *sweep], check=True, env={**os.environ, "RAY_ADDRESS": ADDRESS})
