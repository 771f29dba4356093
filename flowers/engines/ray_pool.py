"""Workers on a Ray cluster that each keep their CPU or GPU, and are replaced if they die.

They are actors. Ray would give a plain task's reused process another card each time, and its model
would stay on the first.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from flowers.errors import FlowersError

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

Work = TypeVar("Work")
Result = TypeVar("Result")

_WAITING_FOR_EACH = 2
_MOST_DEATHS_IN_A_ROW = 10


@dataclass
class _Sent(Generic[Work]):
    work: Work
    worker: "ActorHandle"
    result: "ObjectRef"


class WorkerPool(Generic[Work, Result]):
    """`new_worker` starts an actor with the methods `start()` and `run(work)`."""

    def __init__(self, new_worker: Callable[[], "ActorHandle"], size: int) -> None:
        self._new_worker, self._size = new_worker, size
        self._starting: dict[ObjectRef, ActorHandle] = {}
        self._ready: deque[ActorHandle] = deque()
        self._deaths_in_a_row = 0

    def map(self, works: Iterable[Work]) -> Iterator[Result]:
        """The results in order. The workers end with it, which frees their devices."""
        import ray

        pending: deque[_Sent[Work]] = deque()
        try:
            for _ in range(self._size):
                self._add_worker()
            for work in works:
                pending.append(self._send(work))
                if len(pending) > _WAITING_FOR_EACH * len(self._ready):
                    yield self._receive(pending.popleft())
            while pending:
                yield self._receive(pending.popleft())
        finally:
            for worker in (*self._ready, *self._starting.values()):
                ray.kill(worker)

    def _add_worker(self) -> None:
        worker = self._new_worker()
        self._starting[worker.start.remote()] = worker

    def _send(self, work: Work) -> _Sent[Work]:
        self._admit_started_workers()
        self._ready.rotate()
        return _Sent(work, self._ready[0], self._ready[0].run.remote(work))

    def _admit_started_workers(self) -> None:
        """It waits only if none is ready, since other jobs may hold the other devices for long."""
        import ray

        while self._starting:
            started, _ = ray.wait(list(self._starting), timeout=0 if self._ready else None)
            if not started:
                return
            worker = self._starting.pop(started[0])
            try:
                ray.get(started[0])
                self._ready.append(worker)
            except ray.exceptions.RayActorError:
                self._replace_dead_worker()

    def _receive(self, sent: _Sent[Work]) -> Result:
        import ray

        while True:
            try:
                result = ray.get(sent.result)
            except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError):
                if sent.worker in self._ready:
                    self._ready.remove(sent.worker)
                    self._replace_dead_worker()
                sent = self._send(sent.work)
            else:
                self._deaths_in_a_row = 0
                return result

    def _replace_dead_worker(self) -> None:
        self._deaths_in_a_row += 1
        if self._deaths_in_a_row > _MOST_DEATHS_IN_A_ROW + self._size:
            raise FlowersError(
                "The cluster's workers keep dying. Check that every node has flowers and enough "
                "memory. What was computed stays in the cache."
            )
        self._add_worker()
