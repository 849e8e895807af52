"""A progress bar on standard error, where that is a terminal."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from forefault.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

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
