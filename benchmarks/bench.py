"""Times flowers and the alternatives as whole processes, in a folder of their own."""

import itertools
import shutil
import sys
from functools import cached_property
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import FLOWERS, PEERS, Timing, peers_python, timed


class Bench:
    def __init__(self, originals: Path, folder: Path, peers: list[str]) -> None:
        self.originals, self.folder, self.peers = originals, folder, peers
        self.with_peers = bool(peers)
        self.cache, self._numbers = folder / "cache", itertools.count()
        self.last_run = folder

    def new(self, suffix: str = "") -> Path:
        return self.folder / f"{next(self._numbers)}{suffix}"

    @cached_property
    def photos(self) -> Path:
        return inputs.filled_up(self.originals, self.new())

    def flowers(self, *arguments: object, **variables: str) -> Timing:
        return timed(*FLOWERS, *arguments, cache=self.cache, **variables)

    def python(self, code: str, *arguments: object) -> Timing:
        """The code finds the arguments in `given`."""
        script = f"import sys, flowers; given = sys.argv[1:]\n{code}"
        return timed(sys.executable, "-c", script, *arguments, cache=self.cache)

    def forget_features(self) -> None:
        shutil.rmtree(self.cache / "features", ignore_errors=True)

    def train(self, data: Path, *settings: str, cached: bool = False, **variables: str) -> Timing:
        if not cached:
            self.forget_features()
        self.last_run = self.new()
        folders = f"data.path={data}", f"hydra.run.dir={self.last_run}"
        return self.flowers("train", *folders, "device=cpu", *settings, **variables)

    def recipe(self, name: str, data: Path) -> Timing | None:
        if name not in self.peers:
            return None
        weights = next(self.cache.glob("weights/inception*/model.safetensors"))
        command, output = (self._peers_python, PEERS / f"{name}_recipe.py"), self.folder / name
        if name == "openvino" and not output.with_suffix(".xml").exists():
            timed(*command, weights, output)
        return timed(*command, data, weights, output)

    def usual_way(self, job: str, *arguments: object) -> Timing | None:
        """These need only what flowers has."""
        script = PEERS / "usual_ways.py"
        return timed(sys.executable, script, job, *arguments) if self.with_peers else None

    @cached_property
    def _peers_python(self) -> Path:
        return peers_python()


def report(job: str, own: Timing, peer: Timing | None = None) -> float:
    """Prints a row, and returns how many times faster flowers is, or NaN with no peer."""
    ratio = peer.seconds / own.seconds if peer else float("nan")
    print(f"{job:44} {own}" + (f" | {peer} | {ratio:5.2f}x" if peer else ""), flush=True)
    return ratio
