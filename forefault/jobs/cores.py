"""Jobs on this machine's cores.

The standard library's pools do not serve: one dead worker breaks all their jobs, and their workers outlive a caller
that was killed.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from forefault.jobs.job import HEARTBEAT, Job, Outcomes, attempt, keep_to_one_thread, pack

_FORK = multiprocessing.get_context("fork")


def run_on_cores(jobs: Iterator[Job], processes: int) -> Outcomes:
    busy: dict[Any, _Worker] = {}
    # A job whose worker died may only have lacked memory, so it gets another try with the machine to itself.
    orphans: list[Job] = []
    try:
        while len(busy) < processes and (job := next(jobs, None)):
            _start(job, busy)
        while busy or orphans:
            if not busy:
                _start(orphans.pop(0), busy, last_try=True)
            ready = wait(list(busy), HEARTBEAT)
            if not ready:
                yield None
            for pipe in ready:
                yield from _collect(busy[pipe], jobs, busy, orphans)
    finally:
        for worker in busy.values():
            worker.stop()


def _start(job: Job, busy: dict[Any, _Worker], *, last_try: bool = False) -> None:
    worker = _Worker(job, last_try)
    busy[worker.pipe] = worker


def _collect(worker: _Worker, jobs: Iterator[Job], busy: dict[Any, _Worker], orphans: list[Job]) -> Outcomes:
    """Take a worker's result, or note its death, and keep its core at work."""
    job = worker.job
    try:
        outcome = pickle.loads(worker.pipe.recv_bytes())
    except (EOFError, OSError):
        cause = busy.pop(worker.pipe).stop()
        if worker.last_try:
            yield job.key, job.failure(f"its process died twice ({cause}). The usual cause is too little memory.")
        else:
            orphans.append(job)
        if following := next(jobs, None):
            _start(following, busy)
        return
    yield job.key, outcome
    if following := next(jobs, None):
        worker.give(following)
    else:
        busy.pop(worker.pipe).stop()


class _Worker:
    """A forked process. It inherits its first job, and is sent the later ones."""

    def __init__(self, job: Job, last_try: bool) -> None:
        self.job, self.last_try = job, last_try
        self.pipe, far_end = _FORK.Pipe()
        self._process = _FORK.Process(target=_serve, args=(job, far_end), daemon=True)
        self._process.start()
        far_end.close()

    def give(self, job: Job) -> None:
        self.job = job
        with suppress(ConnectionError):  # Its death shows when the result is awaited.
            self.pipe.send_bytes(pack(job))

    def stop(self) -> str:
        """End the process, and say how it ended."""
        self._process.kill()
        self._process.join()
        self.pipe.close()
        status = self._process.exitcode or 0
        return f"signal {-status}" if status < 0 else f"exit status {status}"


def _serve(job: Job, pipe: Connection) -> None:
    gc.freeze()  # Collecting the inherited objects would only copy their pages.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to handle.
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    keep_to_one_thread()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(pack(attempt(job)))
            job = pickle.loads(pipe.recv_bytes())


def _end_with_the_caller() -> None:
    if caller := multiprocessing.parent_process():
        caller.join()
        os._exit(1)
