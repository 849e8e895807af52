"""One job: how it is run wherever it lands, and how its progress is shown."""

from __future__ import annotations

import io
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from forefault.errors import ForefaultError
from forefault.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

Arguments = tuple[Any, ...]
Outcomes = Generator[tuple[Any, Any] | None, None, None]
"""Each job's key with its result or error, and None after each `HEARTBEAT` in which no job ended."""

HEARTBEAT = 1.0  # seconds


class JobFailed(ForefaultError):
    """A job ended in a way that it did not explain itself. The text begins with the job's key."""


@dataclass(frozen=True)
class Job:
    key: Any
    function: Callable[..., Any]
    arguments: Arguments

    def failure(self, cause: str) -> JobFailed:
        return JobFailed(f"{self.key}: {cause}")


def attempt(job: Job) -> Any:
    """The job's result, or the error that it ended in."""
    try:
        return job.function(*job.arguments)
    except ForefaultError as error:
        return error.with_traceback(None)  # Its frames would keep the job's data alive.
    except MemoryError:
        return job.failure("out of memory. Try fewer --jobs, or a shorter period.")
    except OSError as error:
        return job.failure(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except Exception:
        return job.failure(f"failed unexpectedly, which is a fault in Forefault.\n{traceback.format_exc().rstrip()}")


def pack(thing: object) -> bytes:
    """For another process. Not multiprocessing's pickler, which torch makes put each tensor in shared memory."""
    packed = io.BytesIO()
    _Packer(packed, pickle.HIGHEST_PROTOCOL).dump(thing)
    return packed.getvalue()


class _Packer(pickle.Pickler):
    def reducer_override(self, thing: object) -> Any:
        # By default an error is rebuilt by passing its text to its constructor, which may want something else.
        if isinstance(thing, ForefaultError):
            return _rebuilt, (type(thing), thing.args), vars(thing)
        return NotImplemented


def _rebuilt(kind: type[ForefaultError], arguments: Arguments) -> ForefaultError:
    return kind.__new__(kind, *arguments)


def keep_to_one_thread() -> None:
    """Workers already fill the cores, and OpenMP's threads do not survive a fork."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


# A progress bar on standard error, where that is a terminal.

_REDRAW = 0.1  # seconds
_showing: list[Bar] = []


class Bar:
    """Drawn by its callers and not by a thread, which would be unsafe to fork beside."""

    def __init__(self, display: Progress | None) -> None:
        self._display = display
        self._process = os.getpid()
        self._done = 0
        self._drawn = 0.0

    def draw(self, share_of_next: float = 0) -> None:
        if self._display and os.getpid() == self._process and time.monotonic() > self._drawn + _REDRAW:
            self._display.update(self._display.task_ids[0], completed=self._done + share_of_next, refresh=True)
            self._drawn = time.monotonic()

    @contextmanager
    def one_done(self) -> Iterator[None]:
        """Count a job, and clear the line while the caller prints its result."""
        self._done += 1
        if self._display:
            self._display.stop()
        yield
        if self._display:
            self._display.update(self._display.task_ids[0], completed=self._done)
            self._display.start()


def report_progress(share: float) -> None:
    """From inside a job: how much of it is done, from 0 to 1. It shows when the job runs in the caller's process."""
    if _showing:
        _showing[-1].draw(min(share, 1))


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Bar]:
    if not sys.stderr.isatty():
        yield Bar(None)
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    display = progress.Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    )
    display.add_task(printable(label), total=total)
    _showing.append(Bar(display))
    try:
        with display:
            yield _showing[-1]
    finally:
        _showing.pop()
