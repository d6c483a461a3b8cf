"""Spreads jobs over workers and brings their results back to the calling thread."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Job:
    """One greedy completion, and where its result belongs."""

    file: str
    index: int
    reference: dict[str, Any]  # Stored beside the prediction: all that scoring needs.
    input_ids: list[int]
    max_new_tokens: int
    min_new_tokens: int = 0
    stop_token_ids: tuple[int, ...] = ()


Deliver = Callable[[Job, str], None]


class Worker(Protocol):
    def work(self, jobs: Iterator[Job], deliver: Deliver) -> None:
        """Answers jobs until there are none left."""

    def abort(self) -> None:
        """Gives up whatever is in flight. Called from another thread."""


class _SharedJobs:
    """Hands each job to one worker, and none after a failure."""

    def __init__(self, jobs: Iterator[Job]) -> None:
        self._jobs = jobs
        self._lock = threading.Lock()
        self.failures: list[Exception] = []

    def __iter__(self) -> "_SharedJobs":
        return self

    def __next__(self) -> Job:
        with self._lock:
            try:
                job = None if self.failures else next(self._jobs, None)
            except Exception as error:
                self.failures.append(error)
                job = None
        if job is None:
            raise StopIteration
        return job

    def close(self) -> None:
        """Waits out a job under construction: exiting in the middle of native code can crash."""
        with self._lock:
            self._jobs = iter(())


def generate(workers: Sequence[Worker], jobs: Iterator[Job], deliver: Deliver) -> None:
    """Delivers results as they arrive. A failure is raised once the work in flight is delivered."""
    shared = _SharedJobs(jobs)
    results: queue.SimpleQueue[tuple[Job, str] | None] = queue.SimpleQueue()

    def drive(worker: Worker) -> None:
        try:
            worker.work(shared, lambda job, text: results.put((job, text)))
        except Exception as error:
            shared.failures.append(error)
        finally:
            results.put(None)

    try:
        for worker in workers:
            threading.Thread(target=drive, args=(worker,), daemon=True).start()
        for _ in workers:
            while result := results.get():
                deliver(*result)
        if shared.failures:
            raise shared.failures[0]
    except BaseException:
        for worker in workers:
            worker.abort()
        raise
    finally:
        shared.close()
