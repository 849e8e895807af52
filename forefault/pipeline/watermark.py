"""One asset's watermark: which readings wait, how far rows may close, and which clock to believe.

Readings are put in order here, and nothing else. So as long as none is late, rows and decisions are the same however
the readings were batched, delayed or shuffled on their way, and the same as from a file.

    late         | waiting          | ahead
    -------------|------------------|- - - gap - - -|--------
               sealed             newest                   front

* `newest` is the asset's clock: the latest sign of life (see `Quorum`) in an unbroken run of readings.
* A row closes once every sensor has passed it, or after the wait that this sensor has needed before.
* The clock crosses a gap only when readings have gone on beyond it, and no backlog is filling it.
* Late readings that run on like a clock, while no others come, are a clock that was set back.

`now` is the wall time. A file has none: its times are all believed, and nothing is waited for.
"""

from __future__ import annotations

import math
from typing import Literal

import msgspec
import numpy as np

from forefault.pipeline.grid import NEVER, Grid
from forefault.pipeline.messages import Counts
from forefault.readings import Flags, Readings, Times
from forefault.settings import AssetSettings
from forefault.times import SECOND

GRACE = 10 * SECOND
"""The longest pause between the messages of one upload."""

_WITNESSES = 3  # Lines that prove a leap of the clock.
_SMALL_BATCH = 400  # Up to this many lines, Python's lists check times faster than numpy does.
_LOOSE_BATCHES = 48
_MOST_ASIDE = 3000  # Lines kept from a clock that is not the asset's.
_MOST_AHEAD = 20_000_000  # Values kept beyond a gap.
_NONE = Readings.join([])


class Gap(msgspec.Struct):
    """The asset has been heard beyond a gap, which its gateway may yet fill from a buffer."""

    opened: int  # Wall time.
    offset: int  # The asset's clock less the wall clock, before the gap.
    live: int  # The sign of life that opened it.
    mark: int  # Only readings after this show that the stream has gone on.
    deadline: int  # Wall time.
    front: int | None = None  # The latest sign of life that either clock vouches for.


class WatermarkState(msgspec.Struct):
    newest: int | None = None
    sealed: int = NEVER  # A reading at or before this time is late: its row has closed.
    began: int = NEVER
    waiting: list[Readings] = []
    ahead: Readings | None = None
    gap: Gap | None = None
    behind: Readings | None = None  # Late readings since the last sign of life,
    behind_since: tuple[int, int] | None = None  # and the wall and event time at which they began.

    sensors: tuple[str, ...] = ()
    reached: np.ndarray | None = None  # [sensors], each one's latest time. None while all are at `newest`.
    waits: np.ndarray | None = None  # [sensors], how long each has lately needed. None while none has.
    owed_until: int | None = None  # No row closes before these wall times: a sensor's part of an upload is missing,
    filling_until: int = NEVER  # or a gap is being filled sensor by sensor.

    heard: int | None = None  # The wall time of the latest sign of life,
    arrived: int | None = None  # and the same, moved on by the time in which nobody was listening.
    excused: int = NEVER  # Up to this event time, a gap is not the asset's silence.
    overdue: bool = False  # Nobody was listening for longer than the asset may be silent, and nothing has come since.
    skew: int | None = None
    refused: Literal["future", "late"] | None = None  # What became of readings since the latest sign of life.


class Watermark:
    """Without a model there is no `grid`, and all sensors count as one."""

    def __init__(
        self, state: WatermarkState, counts: Counts, settings: AssetSettings, grid: Grid | None, period: int
    ) -> None:
        self.state, self.period, self._counts, self._grid = state, period, counts, grid
        self._step, self._window = int(settings.step), int(settings.window)
        self._max_ahead = int(settings.stream.max_ahead)
        self.lateness = int(settings.step // 5 if settings.stream.lateness is None else settings.stream.lateness)
        self._names = grid.names if grid else ("",)
        self._shared = {name for name, sensor in settings.sensors.items() if sensor.shared}
        self._holds = grid.holds if grid else np.array([self._window // 2])
        self._longest_waits = np.array([self._step if n in self._shared else 2 * self._window for n in self._names])
        self._silence = grid.quorum.silence if grid else self._window // 2
        self._leap = max(min(grid.quorum.hold if grid else self._silence, self._silence), self.lateness, period)
        # Where sensors report on change, silence means that their values stand. Where they report on a timer, it
        # means that readings are held up somewhere, and rows that closed without them would make them all late.
        self._overrun = self._silence if grid and self._holds.min() > 4 * period else 0
        self._plain: tuple[str, ...] | None = None
        self._columns: list[int] = []
        self._packed = 0
        if state.sensors != self._names:
            state.sensors, state.reached, state.waits = self._names, None, None

    @property
    def front(self) -> int | None:
        """The time of the latest sign of life that is believed."""
        gap = self.state.gap
        return self.state.newest if gap is None or gap.front is None else gap.front

    @property
    def laggards(self) -> list[tuple[str, int]]:
        """Sensors that hold rows back by more than a step, and by how long."""
        waits = [] if self.state.waits is None else self.state.waits.tolist()
        return [(name, wait) for name, wait in zip(self._names, waits, strict=False) if wait > self._step]

    @property
    def unheard(self) -> tuple[str, ...]:
        latest = self._latest(Readings.join([*self.state.waiting, self.state.ahead or _NONE]))
        return tuple(name for name, time in zip(self._names, latest, strict=True) if time == NEVER)

    def expected(self, now: int) -> int:
        """What the asset's clock should show: it runs on from its last reading, and never jumps to the wall clock."""
        state = self.state
        if state.gap:
            return now + state.gap.offset
        return now if state.newest is None or state.heard is None else state.newest + max(now - state.heard, 0)

    # Taking readings.

    def take_plain(self, readings: Readings, now: int) -> bool:
        """The usual case, at the cost of a list append: a few lines of all sensors, in order and on time."""
        state = self.state
        newest = state.newest
        if newest is None or state.ahead is not None or not 0 < len(readings.times) <= _SMALL_BATCH:
            return False
        times = readings.times.tolist()
        first, last = times[0], times[-1]
        if first <= newest or first <= state.sealed or times != sorted(times):
            return False
        if self._grid is None:
            if self._shared:
                return False
        elif not self._has_all(readings, at_once=last - first <= self.lateness // 2):
            return False
        if last - newest > self._leap and np.diff(readings.times, prepend=newest).max() > self._leap:
            return False
        if self.expected(now) - first > self._step:
            return False
        state.newest, state.reached, state.owed_until, state.skew = last, None, None, last - now
        self._hear(now)
        self._keep(readings)
        return True

    def take(self, readings: Readings, now: int | None) -> None:
        state = self.state
        offered, readings = readings, self._relevant(readings)
        if offered.sensors != readings.sensors:
            self._counts.readings += count_readings(offered) - count_readings(readings)
        times = readings.times
        if not len(times):
            return
        late = times <= state.sealed
        highest = np.maximum.accumulate(np.append(NEVER if state.newest is None else state.newest, times[:-1]))
        self._counts.out_of_order += count_readings(readings[(times < highest) & ~late])
        if now is not None:
            state.skew = int(times[-1]) - now
            state.arrived = now if state.arrived is None else state.arrived
            self._learn_waits(readings, now)
        if late.any():
            self._take_late(readings[late], now)
            readings = readings[~late]
        if not len(readings):
            return
        if now is None:
            state.newest = int(max(highest[-1], times[-1]))
            self._keep(readings)
            return
        if state.ahead is not None:
            self._weigh(readings, state.ahead, now)
        self._admit(self._merged([readings] if state.ahead is None else [state.ahead, readings]), now)
        if state.ahead is not None and not state.gap and np.ptp(readings.times) <= self._step:
            state.ahead = state.ahead[-_MOST_ASIDE:]  # A shared sensor goes on while the asset is silent.

    def has_stepped_back(self, now: int) -> bool:
        """Whether late readings have run on like a clock, for half as long as the asset may be silent."""
        behind, since = self.state.behind, self.state.behind_since
        if behind is None or since is None or now - since[0] <= self._silence // 2:
            return False
        return bool(self._life(behind, np.full(len(self._names), NEVER))[-1] - since[1] > self._silence // 4)

    def rewind(self) -> Readings:
        """Forget the old clock. Returns the new one's readings, to be taken again."""
        state, behind = self.state, self.state.behind or _NONE
        state.newest, state.sealed, state.excused, state.waiting, self._packed = None, NEVER, NEVER, [], 0
        state.ahead = state.gap = state.behind = state.behind_since = state.reached = None
        return behind

    def resume(self, now: int, since: int | None, *, jumped: bool) -> None:
        """See `Monitor.resume`."""
        state = self.state
        lost = 0 if state.arrived is None else now - (state.arrived if since is None else since)
        state.arrived = now if state.arrived is None else min(state.arrived + lost, now)
        if state.gap:
            state.gap.opened, state.gap.deadline = state.gap.opened + lost, state.gap.deadline + lost
            state.gap.offset -= lost if jumped or lost < 0 else 0
        state.owed_until, state.filling_until, state.behind, state.behind_since = None, NEVER, None, None
        if state.heard is not None and (front := self.front) is not None:
            if jumped or lost < 0:
                state.heard, state.excused = state.heard + lost, NEVER
            state.excused = max(state.excused, front + state.arrived - state.heard)
            state.overdue = now - state.heard > self._silence

    def _relevant(self, readings: Readings) -> Readings:
        """The readings of the model's sensors. No others may move the watermark."""
        if self._grid:
            readings = readings.select(self._names)
        elif self._shared:
            readings = readings.select(tuple(name for name in readings.sensors if name not in self._shared))
        return without_blank_lines(readings)

    def _has_all(self, readings: Readings, *, at_once: bool) -> bool:
        """Whether every sensor is in the last line or, where the lines were taken `at_once`, in any."""
        if readings.sensors is not self._plain:
            known = {name: column for column, name in enumerate(readings.sensors)}
            self._plain, self._columns = readings.sensors, [known.get(name, -1) for name in self._names]
        values = readings.values
        line = [*(np.fmax.reduce(values) if at_once and len(values) > 1 else values[-1]).tolist(), np.nan]
        total = sum(map(line.__getitem__, self._columns))
        return not math.isnan(total)

    def _present(self, readings: Readings) -> Flags:
        return ~np.isnan(readings.select(self._names).values) if self._grid else np.ones((len(readings), 1), bool)

    def _latest(self, readings: Readings) -> Times:
        """[sensors]"""
        return np.where(self._present(readings), readings.times[:, None], NEVER).max(axis=0, initial=NEVER)

    def _reached(self) -> Times:
        state = self.state
        if state.reached is None:
            state.reached = np.full(len(self._names), NEVER if state.newest is None else state.newest)
        return state.reached

    def _life(self, lines: Readings, reached: Times) -> Times:
        """[lines]: the latest sign of life up to each of these sorted lines."""
        present = self._present(lines)
        if self._grid is None or present.all():
            return lines.times
        seen = np.maximum.accumulate(np.where(present, np.maximum(lines.times[:, None], reached), reached), axis=0)
        return self._grid.quorum.life(lines.times, seen, lines.select(self._names).values)

    def _learn_waits(self, readings: Readings, now: int) -> None:
        """Note how long the rows would have had to wait for readings that came after the other sensors'."""
        state = self.state
        front = self.front
        if front is None or state.arrived is None or readings.times.min() >= front:
            return
        reached = np.maximum(self._reached(), self._latest(state.ahead or _NONE))
        news = self._present(readings) & (readings.times[:, None] > reached)
        oldest = np.where(news, readings.times[:, None], -NEVER).min(axis=0)
        delays = front + now - state.arrived - oldest
        # The parts of one upload are waited for anyway, and a backlog is no habit.
        longest = np.minimum(self._longest_waits, self._holds) if now < self.paused_until else self._longest_waits
        needed = (oldest < front) & (delays > self.lateness // 2) & (delays <= longest)
        if needed.any():
            state.waits = np.maximum(0 if state.waits is None else state.waits, np.where(needed, 1.25 * delays, 0))

    def _take_late(self, late: Readings, now: int | None) -> None:
        """Count late readings. They change no closed row, but a sensor's latest value is held for later rows."""
        state, reached = self.state, self._reached()
        self._counts.late += count_readings(late)
        late, latest = in_order(late)[0], self._latest(late)
        if self._grid and state.newest is not None:
            still_holds = latest + self._holds > state.newest
            # A sensor on a clock that is too far behind to wait for is taken as it arrives. A backlog is not.
            steady = (latest - reached <= self._holds) & ~still_holds
            self._stand_in(late, (latest > reached) & still_holds, state.sealed + 1)
            self._stand_in(late, (latest > reached) & steady, max(state.newest, state.sealed + 1))
        state.reached = np.maximum(reached, latest)
        if now is not None:
            state.refused = "late"
            if state.behind is None or state.behind_since is None or late.times[-1] < state.behind_since[1]:
                state.behind, state.behind_since = late[-_MOST_ASIDE:], (now, int(late.times[-1]))
            else:
                state.behind = in_order(Readings.join([state.behind, late]))[0][-_MOST_ASIDE:]

    def _stand_in(self, lines: Readings, sensors: Flags, moment: int) -> None:
        """Take these sensors' last values among sorted `lines` as readings at `moment`."""
        if sensors.any():
            last = lines.select(self._names).last_values()
            self._keep(Readings(self._names, np.array([moment]), np.where(sensors, last, np.nan)[None]))

    def _weigh(self, readings: Readings, ahead: Readings, now: int) -> None:
        """Drop the readings in `ahead` if new, earlier ones show them to be strays, or else wait for a backlog."""
        state, gap, expected = self.state, self.state.gap, self.expected(now)
        present, earliest = self._present(readings), readings.times.min()
        backlog = earliest < (gap.live - self._leap if gap else min(ahead.times[-1], expected) - 2 * self._window)
        if backlog and not present[:, self._holds <= self._silence].any(axis=0).all():
            state.filling_until = min(now + GRACE, gap.opened + 4 * self._window) if gap else now + GRACE
        below = present & (readings.times[:, None] < self._latest(ahead) - self.lateness)
        sensors, times = below.sum(axis=0) > 0, readings.times[below.any(axis=1)]
        if not len(times):
            return
        if state.newest is not None and abs(times.max() - expected) <= self._leap:
            strays = (ahead.times > expected + self._leap)[:, None] & (sensors if self._grid else True)
            if strays.any():
                ahead = self._relevant(ahead) if self._grid else ahead
                kept = Readings(ahead.sensors, ahead.times, np.where(strays, np.nan, ahead.values))
                self._counts.future += count_readings(ahead) - count_readings(kept)
                state.ahead, state.gap = without_blank_lines(kept), None
                return
        if gap:
            gap.mark = int(ahead.times[-1])
            gap.deadline = min(now + self._step, gap.opened + 4 * self._window) if gap.front else gap.deadline

    def _admit(self, lines: Readings, now: int) -> None:
        """Move the clock on through these sorted lines, as far as it may go. The rest stay ahead."""
        state, front, reached = self.state, self.front, self._reached()
        start = NEVER if state.newest is None else state.newest
        life = np.maximum(self._life(lines, reached), start)
        stop = self._cross(life, start, now, lines.values.size > _MOST_AHEAD)
        newest = int(life[stop - 1]) if stop else start
        cut = int(lines.times.searchsorted(newest + self._leap, "right"))
        state.ahead = lines[cut:] if cut < len(lines) else None
        if cut:
            self._keep(lines[:cut])
            state.reached = np.maximum(reached, self._latest(lines[:cut]))
            # Only a backlog can be this far behind, so no habit of a sensor can keep the rows paused.
            if ((state.reached > reached) & (reached < start - 2 * self._window)).any():
                state.owed_until = now + GRACE
        if newest > start:
            state.newest, state.began = newest, int(life[life > NEVER][0]) if start == NEVER else state.began
            if state.ahead is not None and not state.gap:
                self._take_astray(state.ahead, newest)
        if newest > start or (self.front or NEVER) > (front or NEVER):
            self._hear(now)
        elif state.gap and state.gap.front is None:
            state.refused = "future"

    def _cross(self, life: Times, start: int, now: int, full: bool) -> int:
        """How many lines the clock may pass. Opens or closes the gap."""
        state, step = self.state, self._step
        widths = np.diff(life, prepend=start)
        leaps = np.flatnonzero(widths > self._leap)
        if not len(leaps):
            state.gap = None
            return len(life)
        top, expected = int(life[-1]), self.expected(now)
        horizon = max(expected, now) + self._leap
        starts, ends = life[leaps], life[np.append(leaps[1:], len(life)) - 1]
        vouched = starts <= horizon
        # After a long gap the first window has to fill anyway, so patience costs nothing.
        first = starts - widths[leaps] == NEVER
        patience = np.maximum(np.where(vouched & ~first, np.minimum(widths[leaps], self._window) // 2, 0), step)
        gap = state.gap
        if gap is None:
            # An upload that ends at the present may be the newest part of a buffer. A replay runs ahead of the present.
            mark = top if start != NEVER and top <= expected + self._leap else NEVER
            wait = GRACE if top - starts[-1] >= patience[-1] else int(patience[-1])
            gap = Gap(now, expected - now, top, mark, now + wait)
        since = np.where(ends >= gap.live, np.maximum(starts, gap.mark), starts)
        proven = (top - since >= patience) & (len(life) - leaps >= _WITNESSES)
        timed = now - gap.opened >= step // 2
        proven &= (starts - horizon <= self._max_ahead) | timed | first
        crossed = np.flatnonzero(proven | full | (vouched & (now >= gap.deadline)))
        if not len(crossed):
            stop = int(leaps[0])
        else:
            last = int(crossed[-1])
            stop = int(leaps[last + 1]) if last + 1 < len(leaps) else len(life)
            if timed and starts[last] > expected + self._leap:  # The clock was set forward, and no time is missing.
                state.excused = int(starts[last])
            if stop == len(life):
                state.gap = None
                return stop
            if life[stop - 1] >= gap.live or gap.mark == NEVER:
                gap = Gap(now, int(life[stop - 1]) - now, top, NEVER, now + step)
        believed = life[stop:][life[stop:] <= horizon]
        gap.front, state.gap = int(believed[-1]) if len(believed) else None, gap
        return stop

    def _take_astray(self, ahead: Readings, newest: int) -> None:
        """A sensor on a clock that is too far ahead for its readings to be of use later is taken as it arrives."""
        far = ahead.times > newest + np.minimum(self._longest_waits, self._window).max()
        sensors = (self._latest(ahead[far]) > NEVER) & (self._reached() + self._holds // 2 < newest)
        if self._grid and sensors.any():
            self._stand_in(ahead, sensors, newest)
            ahead = ahead.select(self._names)
            rest = without_blank_lines(Readings(self._names, ahead.times, np.where(sensors, np.nan, ahead.values)))
            self.state.ahead = rest if len(rest) else None
            self.state.reached = np.where(sensors, newest - self._holds // 2 - 1, self._reached())

    def _hear(self, now: int) -> None:
        state = self.state
        if state.owed_until and state.heard and now - state.heard > self._silence:
            state.owed_until = None  # After an outage, even a sensor that always lags gets its grace again.
        state.arrived = state.heard = now
        state.refused = state.behind = state.behind_since = None
        state.overdue = False

    def _keep(self, readings: Readings) -> None:
        waiting = self.state.waiting
        waiting.append(readings)
        if len(waiting) > self._packed + _LOOSE_BATCHES:
            waiting[self._packed :] = [self._merged(waiting[self._packed :])]
            self._packed += 1

    def _merged(self, parts: list[Readings]) -> Readings:
        sensors = parts[0].sensors
        if len(parts) > 1 and all(part.sensors == sensors for part in parts):
            times, values = np.concatenate([p.times for p in parts]), np.concatenate([p.values for p in parts])
            parts = [Readings(sensors, times, values)]
        readings, repeats = in_order(Readings.join(parts))
        self._counts.duplicates += repeats
        return readings

    # Closing rows.

    @property
    def paused_until(self) -> int:
        return max(self.state.owed_until or NEVER, self.state.filling_until)

    def expire(self, now: int) -> None:
        """Cross a gap that nothing has come to fill."""
        gap, ahead = self.state.gap, self.state.ahead
        if gap and ahead is not None and gap.front is not None and now >= gap.deadline:
            heard = self.state.arrived, self.state.heard, self.state.overdue
            self._admit(ahead, now)
            self.state.arrived, self.state.heard, self.state.overdue = heard

    def edge(self, needed: int, now: int | None, elapsed: int = 0) -> int:
        """How far rows may close, if that is as far as `needed`. The clock has run on for `elapsed`."""
        state = self.state
        if state.newest is None:
            return NEVER
        clock, reach = state.newest + elapsed, state.newest + self._overrun
        if now is not None and min(clock - self.lateness - 1, reach) >= needed:
            if state.reached is not None and self._grid:
                reached = state.reached
                given_up = reached + self._holds + self._longest_waits < state.sealed
                owed = (state.newest - reached > self._holds // 2) & ~given_up
                state.owed_until = (state.owed_until or now + GRACE) if owed.any() else None
                clock = min(clock, int(np.maximum(reached, clock - self._waits()).min()))
            if now < self.paused_until:
                return NEVER
        return min(clock - self.lateness - 1, reach)

    def due(self, needed: int) -> int:
        """The wall time at which `edge` reaches `needed`, or `expire` crosses the gap."""
        state, due = self.state, -NEVER
        if state.newest is not None and state.arrived is not None and needed <= state.newest + self._overrun:
            clock = needed + self.lateness + 1
            if state.reached is not None and self._grid:
                clock += int(self._waits()[state.reached < clock].max(initial=0))
            due = max(state.arrived + clock - state.newest, self.paused_until)
        return min(due, state.gap.deadline) if state.gap and state.gap.front is not None else due

    def _waits(self) -> Times:
        """How long rows wait for each sensor. At the start that is a window, which has to fill anyway."""
        state = self.state
        if state.sealed < state.began:
            return np.full(len(self._names), self._window)
        return np.zeros(len(self._names), np.int64) if state.waits is None else state.waits.astype(np.int64)

    def release(self, edge: int) -> Readings:
        """Seal the rows up to `edge`, and return their readings in order."""
        state = self.state
        if state.waits is not None and state.sealed != NEVER:
            waits = state.waits * 0.5 ** (min(edge - state.sealed, self._window) / (12 * self._window))
            state.waits = waits if waits.max() > self.lateness // 2 else None
        state.sealed = edge
        self.pack()
        readings = state.waiting[0] if state.waiting else _NONE
        cut = int(readings.times.searchsorted(edge, "right"))
        rest = readings[cut:]
        if len(rest) < cut:  # A few open lines must not keep a whole batch in memory.
            rest = Readings(rest.sensors, rest.times.copy(), rest.values.copy())
        state.waiting, self._packed = [rest] if len(rest) else [], 0
        self._counts.readings += count_readings(readings[:cut])
        return self._relevant(readings[:cut])

    def open_readings(self) -> Readings:
        """All that waits, in order."""
        self.pack()
        return self._relevant(self.state.waiting[0] if self.state.waiting else _NONE)

    def pack(self) -> None:
        """Hold what waits in one piece, which is quicker to store."""
        if self.state.waiting:
            self.state.waiting, self._packed = [self._merged(self.state.waiting)], 0

    def finish(self) -> None:
        """Accept what lies beyond a gap: the stream has ended, so no backlog will fill it."""
        state = self.state
        if state.ahead is not None and (front := self.front) is not None:
            self._keep(state.ahead[state.ahead.times <= front + self._leap])
            state.newest, state.ahead, state.gap = front, None, None


def count_readings(readings: Readings) -> int:
    return int(np.count_nonzero(~np.isnan(readings.values)))


def without_blank_lines(readings: Readings) -> Readings:
    """A line of empty cells is silence, not a message."""
    blank = np.isnan(readings.values).all(axis=1)
    return readings[np.flatnonzero(~blank)] if blank.any() else readings


def in_order(readings: Readings) -> tuple[Readings, int]:
    """One line a time, sorted, and how many readings were repeats. The first to arrive stands."""
    times, values = readings.times, readings.values
    if (times[1:] > times[:-1]).all():
        return readings, 0
    if (times[1:] < times[:-1]).any():
        order = times.argsort(kind="stable")
        times, values = times[order], values[order]
    starts = np.concatenate([[True], times[1:] != times[:-1]]).nonzero()[0]
    present = ~np.isnan(values)
    first = np.minimum.reduceat(np.where(present, np.arange(len(times))[:, None], len(times)), starts, axis=0)
    found = first < len(times)
    merged = np.where(found, values[first * found, np.arange(values.shape[1])], np.nan)
    return Readings(readings.sensors, times[starts], merged), int(present.sum() - found.sum())
