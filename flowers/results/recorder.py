"""Records a run in its folder as it goes. An error in the audit, the dashboards or the report
doesn't stop it, since the model is worth more than those."""

import traceback
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from flowers import console, run_files
from flowers.audit.suspects import Suspect, find_suspects
from flowers.results import folder as run_folder
from flowers.results import report, run_tables
from flowers.results.dashboard import Dashboard
from flowers.results.outcome import Outcome
from flowers.settings import Settings
from flowers.training.bottleneck import Epoch
from flowers.training.prepared import Prepared


class Recorder:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self._folder, self._dashboard = folder, Dashboard(folder)
        self._failures: dict[str, str] = {}
        self._audit: Future[list[Suspect]] | None = None
        run_folder.begin(folder, settings)
        run_folder.claim(folder, *self._dashboard.files())
        with self._dispensable("dashboards"):
            self._dashboard.begin(settings)

    def add_epoch(self, epoch: Epoch) -> None:
        with self._dispensable("dashboards"):
            self._dashboard.add_epoch(epoch)

    def save_data(self, data: Prepared) -> None:
        names = "".join(f"{name}\n" for name in data.selection.classes)
        run_folder.write_text(self._folder, run_files.LABELS, names)
        self._write(run_files.SPLIT, run_tables.split(data.selection))
        self._write(run_files.SKIPPED, run_tables.skipped(data.selection))

    def begin_audit(self, data: Prepared) -> None:
        """In the background, since training a head leaves most of a core idle."""
        pool = ThreadPoolExecutor(1)
        self._audit = pool.submit(find_suspects, data.selection, data.features.matrix)
        pool.shutdown(wait=False)

    def end_audit(self, data: Prepared) -> list[Suspect] | None:
        """None if the audit wasn't begun, or failed."""
        if self._audit is None:
            return None
        with self._dispensable("audit"):
            suspects = self._audit.result()
            self._write(run_files.SUSPECTS, run_tables.suspects(data.selection, suspects))
            return suspects
        return None

    def finish(self, outcome: Outcome) -> None:
        self._write(run_files.PREDICTIONS, run_tables.predictions(outcome))
        with self._dispensable("audit"):
            self._write(run_files.DUPLICATES, run_tables.duplicates(outcome.data))
        with self._dispensable("dashboards"):
            self._dashboard.add_outcome(outcome)
        if not outcome.is_trial:
            with self._dispensable("report"):
                page = report.render(outcome, self._dashboard.history)
                run_folder.write_text(self._folder, run_files.REPORT, page)
        failures = {"failed": self._failures} if self._failures else {}
        run_folder.finish(self._folder, outcome.metrics | failures)

    def _write(self, name: str, table: run_tables.Table) -> None:
        run_folder.write_table(self._folder, name, table)

    @contextmanager
    def _dispensable(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if part not in self._failures:
                self._failures[part] = traceback.format_exception_only(error)[-1].strip()
                console.warn(f"Going on without the {part}, after this: {self._failures[part]}")
