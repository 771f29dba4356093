"""The real program, killed, crowded and short of things."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from helpers import FLOWERS, SMALL, draw_folder, metrics, prepare, process, put, unshare

import flowers


def train(data, *overrides):
    return [*FLOWERS, "train", f"data.path={data}", "split.folds=0", SMALL, *overrides]


def kernel(folder):
    return flowers.load(folder).classifier.head.kernel


def hear_ctrl_c():
    """A background job inherits that signal as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def stored(cache):
    return sum(int(path.stem.split("-")[1]) for path in cache.glob("features/*/[!.]*.chunk"))


def test_killed_again_and_again_it_ends_as_an_undisturbed_run(
    cold_cache, cache, tmp_path, monkeypatch
):
    data, rng = draw_folder(tmp_path / "data", each=60, seed="killed"), random.Random(0)
    command = train(data, "hydra.run.dir=run")
    slow_to_finish = [*command, "split.folds=30"]  # So that there is time to kill it at the end.
    moments = (
        (signal.SIGKILL, lambda before: stored(cold_cache) > before),
        (
            signal.SIGINT,
            lambda before: stored(cold_cache) > before or Path("run/config.yaml").exists(),
        ),
        (signal.SIGKILL, lambda before: Path("run/head.npz").exists()),
    )
    for how, is_time in moments:
        before, running = (
            stored(cold_cache),
            subprocess.Popen(
                slow_to_finish, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
            ),
        )
        while running.poll() is None and not is_time(before):
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.2))
        running.send_signal(how)
        assert "Traceback" not in running.communicate()[1]
        assert running.returncode and not Path("run/metrics.json").exists()
    assert stored(cold_cache) == 180  # Nothing that was stored was computed twice.
    process(*command)
    assert metrics("run")["features"]["computed"] == 0
    monkeypatch.setenv("FLOWERS_CACHE", str(cache))
    assert np.array_equal(
        kernel("run"), flowers.train(data, "split.folds=0", SMALL).classifier.head.kernel
    )


def test_damaged_cache_files_are_rebuilt(run, photos, cold_cache):
    prepare(f"data.path={photos}")
    for pattern in (
        "features/*/*.chunk",
        "weights/*/*.safetensors",
        "engines/*/*.bin",
        "models/*/*.keras",
    ):
        for path in cold_cache.glob(pattern):
            with path.open("r+b") as file:
                file.seek(path.stat().st_size // 2)
                file.write(b"damage")
    process(*train(photos, "hydra.run.dir=run"))
    assert metrics("run")["features"]["computed"] == 36 and np.array_equal(
        kernel("run"), run.classifier.head.kernel
    )
    for path in cold_cache.glob("features/*/*.chunk"):
        os.truncate(path, path.stat().st_size - 1)
    assert prepare(f"data.path={photos}").features.computed == 36


def test_four_runs_at_once_share_the_work_and_need_no_network(run, photos, cold_cache):
    script = """
import os, sys
NETWORK = ("socket.connect", "socket.getaddrinfo", "socket.sendto")
sys.addaudithook(lambda event, _: event in NETWORK and os._exit(9))
from flowers.cli import main
main()
"""
    command = [*unshare("--net"), sys.executable, "-c", script, *train(photos)[len(FLOWERS) :]]
    running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [one.wait() for one in running] == [0] * 4
    folders = list(Path("outputs").iterdir())
    assert sorted(metrics(folder)["features"]["computed"] for folder in folders) == [0, 0, 0, 36]
    assert all(np.array_equal(kernel(folder), run.classifier.head.kernel) for folder in folders)


def mounted(setup, command):
    """Run the command after some mounting that only it can see."""
    return process(*unshare("--mount"), "sh", "-c", f'{setup} && "$@"', "sh", *command, check=False)


def read_only(path):
    return f"mount --bind {path} {path} && mount -o remount,ro,bind {path}"


def test_a_read_only_or_full_cache_is_explained(photos, cold_cache):
    (cold_cache / "features").mkdir()
    full = f"mount -t tmpfs -o size=64k none {cold_cache}/features"
    for setup, cause in ((read_only(cold_cache), "Read-only file system"), (full, "No space left")):
        done = mounted(setup, train(photos))
        assert done.returncode == 1 and "Traceback" not in done.stderr
        assert cause in done.stderr and "FLOWERS_CACHE" in done.stderr


def test_read_only_data_trains_and_a_full_disk_leaves_no_false_model(run, photos):
    Path("small").mkdir()
    setup = f"{read_only(photos)} && mount -t tmpfs -o size=8m none small"
    done = mounted(
        setup,
        [
            "sh",
            "-c",
            '"$@"; code=$?; ls -A small/run; exit $code',
            "sh",
            *train(photos, "hydra.run.dir=small/run"),
        ],
    )
    assert (
        done.returncode == 1 and "No space left" in done.stderr and "Traceback" not in done.stderr
    )
    assert (
        "split.csv" in done.stdout
        and "keras" not in done.stdout
        and "metrics.json" not in done.stdout
    )


def test_clearing_removes_only_what_flowers_wrote(photos, cold_cache, cli):
    prepare(f"data.path={photos}")
    inside = [next(cold_cache.glob(f"{kind}/*/")) / "mine.txt" for kind in ("features", "weights")]
    mine = {
        put(path, "mine")
        for path in (cold_cache / "notes.txt", cold_cache / "datasets/mine/a.jpg", *inside)
    }
    listing = cli("cache").out
    assert "features/mobilenet_v3-float32" in listing and "22.1 MB" in listing
    cli("cache", "--clear")
    assert {path for path in cold_cache.rglob("*") if path.is_file()} == mine


def test_remarks_are_seen_while_keras_is_imported_and_its_noise_isnt():
    script = """
import os, threading
from flowers.system import console, framework, process
has_begun, has_spoken = threading.Event(), threading.Event()
def slow_import(real=framework.load_keras):
    with process.silenced():
        has_begun.set()
        has_spoken.wait()
        os.write(2, b"noise")
    real()
framework.load_keras = slow_import
with process.owned(), framework.loading_keras() as start:
    start()
    has_begun.wait()
    console.say("during")
    has_spoken.set()
console.say("after")
"""
    assert process(sys.executable, "-c", script).stderr == "during\nafter\n"
