"""Consecutive trials on the same data share one copy of it, or one failure."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flowers import pipeline
from flowers.errors import FlowersError
from flowers.settings import Settings
from flowers.training.prepared import Prepared


class SharedData:
    """Takes the place of `pipeline.prepare` for one sweep."""

    def __init__(self, sweep: Path) -> None:
        self._sweep = sweep
        self._key: object = None
        self._last: Prepared | FlowersError | None = None

    def __call__(self, settings: Settings) -> Prepared:
        key = (
            data_settings(settings),
            settings.model,
            settings.train.views,
            bool(settings.train.blocks),
            settings.device,
            settings.cluster,
        )
        is_new = key != self._key
        if is_new:
            self._key = self._last = None  # Free the old features before loading others.
            try:
                self._last = pipeline.prepare(settings)
            except FlowersError as error:
                self._last = error
            self._key = key
        if not isinstance(self._last, Prepared):
            raise FlowersError(str(self._last))
        return self._last if is_new else _as_if_cached(self._last)

    def __reduce__(self) -> tuple[Callable[[Path], "SharedData"], tuple[Path]]:
        """Sent to one of Ray's workers, it becomes that worker's own, and carries no features."""
        return _of_this_worker, (self._sweep,)


def data_settings(settings: Settings) -> tuple[object, ...]:
    """Those that decide which images are in which split."""
    return settings.dataset, settings.data, settings.split


def _as_if_cached(data: Prepared) -> Prepared:
    features = replace(data.features, computed=0, cached=len(data.features.entries))
    return replace(data, features=features)


@functools.lru_cache(maxsize=1)
def _of_this_worker(sweep: Path) -> SharedData:
    return SharedData(sweep)
