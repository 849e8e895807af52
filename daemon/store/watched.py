"""For each asset and day, how long it was scored and how long it rested. In the time left over, it was not watched."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from forefault.times import DAY, midnight

if TYPE_CHECKING:
    from forefault.pipeline.monitor import Monitor

_LONGEST_SPREAD = 400 * DAY  # Beyond it, a clock has jumped.


class Totals(NamedTuple):
    """An asset's running totals, as of its newest reading."""

    newest: int | None
    scored: int
    stopped: int
    running: int
    resting: bool  # It is silent, as is routine for it.

    @classmethod
    def of(cls, monitor: Monitor) -> Totals:
        counts, step, silence = monitor.counts, monitor.settings.step, monitor.memory.silence
        resting = bool(silence.current and not silence.raised)
        return cls(monitor.newest, counts.decisions * step, counts.stopped * step, counts.steps * step, resting)


def by_day(before: Totals, after: Totals, first_reading: int, timezone: str | None) -> Iterator[tuple[int, int, int]]:
    """The day, time scored and time at rest, between two totals. A backlog's are spread evenly over its days."""
    if after.newest is None:
        return
    start, end = first_reading if before.newest is None else before.newest, after.newest
    scored, rested = max(after.scored - before.scored, 0), max(after.stopped - before.stopped, 0)
    if before.resting:
        rested = max(rested, end - start - (after.running - before.running))
    if not (scored or rested or before.newest is None):  # The first entry marks the start of the record.
        return
    start = start if 0 < end - start < _LONGEST_SPREAD else end - 1
    span, day = end - start, midnight(start, timezone)
    while day < end:
        following = midnight(day + DAY + DAY // 2, timezone)
        part = min(end, following) - max(start, day)
        yield day, scored * part // span, rested * part // span
        day = following
