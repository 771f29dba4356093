"""Records a run in its folder as it goes. An error in the audit, the dashboards or the report
doesn't stop it, since the model is worth more than those."""

import traceback
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from flowers.audit.suspects import Suspect, find_suspects
from flowers.reports import page
from flowers.reports.dashboard import Dashboard
from flowers.runs import folder as run_folder
from flowers.runs import run_tables
from flowers.runs.metrics import metrics_of
from flowers.runs.outcome import Outcome
from flowers.system import console, run_files
from flowers.training.job import Job
from flowers.training.prepared import Prepared
from flowers.training.tasks import Task
from flowers.training.trainer import Epoch


class Recorder:
    def __init__(self, job: Job, task: Task) -> None:
        self._folder, self._dashboard = job.folder, Dashboard(job.folder, task)
        self._failures: dict[str, str] = {}
        self._audit: Future[list[Suspect]] | None = None
        run_folder.begin(job.folder, job.settings)
        run_folder.register_files(job.folder, *self._dashboard.files())
        with self._dispensable("dashboards"):
            self._dashboard.begin(job.settings)

    def add_epoch(self, epoch: Epoch) -> None:
        with self._dispensable("dashboards"):
            self._dashboard.add_epoch(epoch)

    def save_data(self, data: Prepared) -> None:
        names = "".join(f"{name}\n" for name in data.selection.classes)
        run_folder.write_text(self._folder, run_files.LABELS, names)
        self._write(run_files.SPLIT, run_tables.split(data.selection))
        self._write(run_files.SKIPPED, run_tables.skipped(data.selection))

    def begin_audit(self, data: Prepared) -> None:
        """Look for wrong labels in the background, since training leaves most of a core idle."""
        pool = ThreadPoolExecutor(1)
        self._audit = pool.submit(find_suspects, data.task, data.selection, data.features.matrix)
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
        metrics = metrics_of(outcome)
        self._write(run_files.PREDICTIONS, run_tables.predictions(outcome))
        with self._dispensable("audit"):
            self._write(run_files.DUPLICATES, run_tables.duplicates(outcome.data))
        with self._dispensable("dashboards"):
            self._dashboard.add_outcome(outcome, metrics)
        if not outcome.is_trial:
            with self._dispensable("report"):
                html = page.render(outcome, metrics, self._dashboard.history)
                run_folder.write_text(self._folder, run_files.REPORT, html)
        if self._failures:
            metrics["failed"] = self._failures
        run_folder.finish(self._folder, metrics)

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
