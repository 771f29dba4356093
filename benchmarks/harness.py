"""What the benchmarks share: the peers' environment, and timing whole processes."""

import math
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flowers.config import composing
from flowers.config.overrides import quote_typed
from flowers.system import cache_folder
from flowers.system.parallel import usable_cores

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks" / "peers"
FLOWERS = (sys.executable, "-m", "flowers")


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.gigabytes:5.2f} GB"


def settings_for(photos: Path, *overrides: str):
    typed = quote_typed(f"data.path={photos}")
    return composing.settings_of(composing.compose([typed, *overrides]))


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    names = [line.partition(": ")[2] for line in info.splitlines() if line.startswith("model name")]
    flags = [flag for flag in ("avx2", "avx512_vnni", "avx512_bf16", "amx_int8") if flag in info]
    return f"{usable_cores()} cores of {names[0] if names else platform.machine()} {flags}"


def timed(
    *command: object, cache: Path | None = None, fails: bool = False, **variables: str
) -> Timing:
    """Wall time and peak memory of a whole process."""
    if cache:
        variables["FLOWERS_CACHE"] = str(cache)
    timing, status = run_and_time(*command, **variables)
    if bool(status) != fails:
        sys.exit(f"{command} failed:\n{timing.output}")
    return timing


def run_and_time(*command: object, **variables: str) -> tuple[Timing, int]:
    """The timing, and the exit status."""
    stopwatch = [sys.executable, "-S", ROOT / "benchmarks" / "stopwatch.py", *map(str, command)]
    with tempfile.TemporaryFile("w+") as log:
        done = subprocess.run(
            stopwatch, stdout=subprocess.PIPE, stderr=log, env=os.environ | variables
        )
        log.seek(0)
        return Timing(*map(float, done.stdout.split()), log.read()), done.returncode


def verdict(
    name: str, value: float, *, at_least: float = -math.inf, at_most: float = math.inf
) -> None:
    if math.isnan(value):  # No peer was run.
        return
    target = f"at least {at_least:g}" if at_most == math.inf else f"at most {at_most:g}"
    met = "met" if at_least <= value <= at_most else "MISSED"
    print(f"{name}: {value:.3f} (target {target}: {met})", flush=True)


@contextmanager
def workspace() -> Iterator[Path]:
    """A folder with a `cache` that holds the weights and the engine, and no features."""
    with tempfile.TemporaryDirectory(dir=ROOT / "outputs") as name:
        folder = Path(name)
        timed(*FLOWERS, "train", f"hydra.run.dir={folder / 'warm-up'}")
        for kind in ("weights", "engines", "models"):
            shutil.copytree(cache_folder.cache_root() / kind, folder / "cache" / kind)
        yield folder


def peers_python() -> Path:
    """The peers have their own environment, made on first use."""
    environment = Path(os.environ.get("FLOWERS_PEERS", ROOT / ".venv-peers"))
    python, requirements = environment / "bin" / "python", PEERS / "requirements.txt"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
    return python
