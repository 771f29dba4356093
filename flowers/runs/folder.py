"""Writing a run folder. Each file appears whole, and metrics.json, the sign of success, last."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import yaml

from flowers.errors import FlowersError
from flowers.model import keras_archive, keras_file
from flowers.runs import trained_on
from flowers.runs.run_tables import Table
from flowers.settings import Settings
from flowers.system import csv_files, run_files, storage, written
from flowers.system.storage import JsonObject
from flowers.system.written import Written
from flowers.training.experiment import Fitted
from flowers.training.prepared import Prepared

_CONFIG_HEADING = "# The settings of this flowers run.\n"
_ELSEWHERE = "Choose another folder, or leave hydra.run.dir out to get a new one."


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out meanwhile. Only what an interrupted run left may be overwritten."""
    _require_absent(folder, run_files.METRICS)  # A finished run may be read-only.
    with storage.exclusive(folder, f"Another run is writing to {folder}. {_ELSEWHERE}"):
        _require_absent(folder, run_files.METRICS)
        _adopt_unlisted_run(folder)
        own = {path.name for path in _written(folder).files()}
        if own:
            _require_absent(folder, *(set(run_files.RESULTS) - own))
        else:
            _require_absent(folder, *run_files.ALL)
        yield


def begin(folder: Path, settings: Settings) -> None:
    """Write the settings, and remove what an interrupted run left."""
    config = folder / run_files.CONFIG
    dumped = yaml.safe_dump(asdict(settings), sort_keys=False, allow_unicode=True)
    write_text(folder, config.name, _CONFIG_HEADING + dumped)
    storage.remove_files(set(_written(folder).files()) - {config}, within=folder)
    storage.remove_partials(folder)


def register_files(folder: Path, *paths: Path) -> None:
    """List files that are about to be written in place."""
    _written(folder).claim(*paths)


def write_text(folder: Path, name: str, text: str) -> None:
    with _written(folder).atomic(folder / name) as partial:
        storage.write_text(partial, text)


def write_table(folder: Path, name: str, table: Table) -> None:
    with _written(folder).atomic(folder / name) as partial:
        header = next(table)
        csv_files.write(partial, header, table)


def save_model(folder: Path, data: Prepared, fitted: Fitted) -> None:
    with _written(folder).atomic(folder / run_files.HEAD) as partial:
        fitted.head.save(partial)
    with _written(folder).atomic(folder / run_files.MODEL) as partial:
        is_pretrained = fitted.backbone.identity == data.engine.backbone.identity
        keras_file.save(data.task, fitted.backbone, fitted.head, partial, is_pretrained)
    with _written(folder).atomic(folder / run_files.TRAINED_ON) as partial:
        trained_on.save(partial, data)


def finish(folder: Path, metrics: JsonObject) -> None:
    if (folder / run_files.MODEL).exists():
        metrics = {**metrics, **keras_archive.checksums(folder / run_files.MODEL)}
    storage.write_json(folder / run_files.METRICS, metrics)


def _written(folder: Path) -> Written:
    return Written(folder, "(run)")


def _require_absent(folder: Path, *names: str) -> None:
    for name in names:
        if (folder / name).exists():
            raise FlowersError(
                f"{folder} already holds {name}, which this run would overwrite. {_ELSEWHERE}"
            )


def _adopt_unlisted_run(folder: Path) -> None:
    """The first release kept no list. Its runs are known by their config.yaml and event file."""
    config, dashboards = folder / run_files.CONFIG, folder / run_files.TENSORBOARD
    if (folder / written.LIST).exists() or not config.is_file():
        return
    events = list(dashboards.glob(run_files.EVENTS_PATTERN))
    if events and config.read_bytes().startswith(_CONFIG_HEADING.encode()):
        paths = [folder / name for name in run_files.RESULTS]
        paths += [dashboards / name for name in run_files.PROJECTOR]
        register_files(folder, *events, *filter(Path.exists, paths))
