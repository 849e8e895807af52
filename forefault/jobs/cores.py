"""Jobs on this machine's cores, in the standard library's process pool.

Jobs and results travel in unnamed files, and the pool's pipes carry only a file's number. The pool waits for ever for
the rest of a long message whose worker was killed, and it is large messages that make a worker run out of memory.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import IO, Any

from forefault.jobs.job import HEARTBEAT, Job, Outcomes, attempt, keep_to_one_thread, pack

_FORK = multiprocessing.get_context("fork")


def run_on_cores(jobs: Iterator[Job], processes: int) -> Outcomes:
    # A dead worker ends all the jobs in its pool. It may only have lacked memory, so each is tried again alone.
    interrupted: list[Job] = []
    while True:
        before = len(interrupted)
        yield from _run_pool(jobs, processes, interrupted)
        if len(interrupted) == before:
            break
    for job in interrupted:
        died: list[Job] = []
        yield from _run_pool(iter([job]), 1, died)
        if died:
            yield job.key, job.failure("its process died twice. The usual cause is too little memory.")


def _run_pool(jobs: Iterator[Job], processes: int, interrupted: list[Job]) -> Outcomes:
    """Run jobs until none is left, or a worker dies."""
    running: dict[Future[None], tuple[Job, int]] = {}
    before = len(interrupted)
    with ExitStack() as stack:
        free = [stack.enter_context(_unnamed_file()).fileno() for _ in range(processes)]
        lifeline = _FORK.Pipe(duplex=False)
        pool = stack.enter_context(ProcessPoolExecutor(processes, _FORK, _start_worker, lifeline))
        for end in lifeline:
            stack.enter_context(end)  # Closed before the pool is, which would wait for running jobs.
        while True:
            while free and len(interrupted) == before and (job := next(jobs, None)):
                _write(free[-1], job)
                try:
                    running[pool.submit(_work, free[-1])] = job, free[-1]
                except BrokenExecutor:
                    interrupted.append(job)
                free.pop()
            if not running:
                return
            done = wait(running, HEARTBEAT, FIRST_COMPLETED).done
            if not done:
                yield None
            for future in done:
                job, file = running.pop(future)
                if isinstance(error := future.exception(), BrokenExecutor):
                    interrupted.append(job)
                else:
                    yield job.key, job.failure(f"its worker failed: {error!r}.") if error else _read(file)
                free.append(file)


def _unnamed_file() -> IO[bytes]:
    return os.fdopen(os.memfd_create("job"), "rb") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def _write(number: int, thing: object) -> None:
    with os.fdopen(number, "wb", closefd=False) as file:
        file.seek(0)
        file.write(pack(thing))


def _read(number: int) -> Any:
    with os.fdopen(number, "r+b", closefd=False) as file:
        file.seek(0)
        thing = pickle.load(file)
        file.truncate(0)
    return thing


def _work(file: int) -> None:
    _write(file, attempt(_read(file)))


def _start_worker(listening: Connection, held: Connection) -> None:
    """A worker ends when the caller lets go of the pipe, also by being killed."""

    def end_with_the_caller() -> None:
        listening.poll(None)
        os._exit(1)

    held.close()
    threading.Thread(target=end_with_the_caller, daemon=True).start()
    gc.freeze()  # Collecting the inherited objects would only copy their pages.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to handle.
    keep_to_one_thread()
