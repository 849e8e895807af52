"""From each sensor's scores to causes: the sensors that are off together. A cause is one anomaly alert.

    a sensor   --`raise_after` scores at the threshold-->       joins an open cause, or opens its own
    a member   --enough calm scores-->                          leaves; the cause ends with its last member
    a member   --settles at a new level, and then moves on-->   opens a new cause
    a cause    --a member is critical, or one joins late-->     escalates

Time is counted in decisions, so a stop or a gap brings no alert nearer to its end.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from forefault.pipeline.detector import Decisions, Layout
from forefault.pipeline.grid import NEVER
from forefault.pipeline.messages import AlertEvent, Severity
from forefault.readings import Floats
from forefault.settings import AssetSettings
from forefault.times import DAY, HOUR

# Windows.
_TOGETHER = 6  # A sensor that strays this soon after another has the same cause,
_LATE = 14  # or this soon if it had been straying for long, since a small step takes a long span to show,
_SLOWLY = 336  # or this soon if both strayed gradually: wear shows in vibration days before it does in heat.
_SHOWS = 4  # A small step that gave a surprise takes this long to show as a level, and is not over meanwhile.
_REMEMBERED = 16  # A member that comes back this soon belongs to its cause still.
_RECURRING = 96  # Heat or vibration that is back this soon comes and goes,
_RECURRING_CALM = 12  # and must then stay away for this long.
_SETTLED = 48  # The least time at one level after which a further move is news.
_HOVERING = 16  # A gradual fault that has only dipped must stay calm for this long.

_UPSET = 3  # With this many members, the process as a whole is upset.
_MOST_DOUBLINGS = 3
_DAILY = 3  # Days on which it has alerted at the same hour, after which that is one cause.
_SAME_HOUR, _BRIDGE = 3 * HOUR, 3.5  # The second is in days, and spans a weekend.


class Track(msgspec.Struct):
    """One sensor that is, or lately was, above the threshold."""

    cause: str | None = None
    since: int = NEVER  # The time of the first score of its streak.
    high: int = 0
    severe: int = 0
    calm: int = 0
    patience: int = 0  # The calm scores that end its membership.
    ended: int = NEVER
    returns: int = 0
    began: int = NEVER  # The time at which it last alerted,
    days: int = 0  # as it did at about that hour on this many days before.
    gradual: bool = False  # It had been straying for long when it passed the threshold,
    first: float = 0.0  # at this deviation.
    deviation: float = 0.0  # Smoothed further, over a window.
    level: float = 0.0  # The deviation at which it has stayed
    level_since: int = 0
    settled: bool = False


class Cause(msgspec.Struct):
    since: int  # A time.
    severity: Severity
    members: list[str]  # The one that opened it first.
    opened: int = NEVER
    joined: int = NEVER  # When it last gained a member.
    left: dict[str, int] = {}


class AnomalyState(msgspec.Struct):
    count: int = 0  # Decisions so far.
    time: int = NEVER
    doubt: int = 0  # Calm scores prove nothing up to this count.
    causes: dict[str, Cause] = {}  # By subject.
    tracks: dict[str, Track] = {}


class Turn(NamedTuple):
    line: int
    event: AlertEvent
    subject: str
    cause: Cause  # As it is until the next turn is asked for.
    sensor: str  # Whose score brought it about.
    moved_on: bool = False


class Causes:
    def __init__(self, state: AnomalyState, settings: AssetSettings, layout: Layout) -> None:
        self.state, self._alerts, self._threshold = state, settings.alerts, settings.threshold
        self._window = -(-layout.window_rows // layout.step_rows)  # Decisions.
        self._break = max(layout.window_rows * layout.period, 2 * layout.step)
        self._one_way = {sensor.name for sensor in layout.sensors if sensor.role_under(settings) in ("high", "low")}

    def doubt(self) -> None:
        """After a model switch or a break, the first window's scores are no evidence of recovery."""
        self.state.doubt = self.state.count + self._window
        for track in self.state.tracks.values():
            track.calm = 0

    def end(self, subject: str) -> Cause:
        cause = self.state.causes.pop(subject)
        for name in cause.members:
            del self.state.tracks[name]
        return cause

    def follow(self, decisions: Decisions, scores: Floats) -> Iterator[Turn]:
        """Take these decisions, pausing at each change of an alert, and fill in their `alarm` and `blamed`.

        A score of NaN is no evidence either way.
        """
        state, first = self.state, self.state.count
        high = scores >= self._threshold
        busy = np.flatnonzero(high.any(axis=1))
        columns = {name: column for column, name in enumerate(decisions.sensors)} if state.tracks or len(busy) else {}
        line, active = 0, self._active()
        while line < len(decisions):
            if not active:
                if (place := busy.searchsorted(line)) == len(busy):
                    break
                line = int(busy[place])
            state.count, moment = first + line + 1, int(decisions.times[line])
            if moment - (int(decisions.times[line - 1]) if line else state.time) > self._break:
                self.doubt()
                for track in state.tracks.values():
                    track.high = track.severe = 0
            own = {name: scores[line, columns[name]] if name in columns else 0.0 for name in active}
            own |= {decisions.sensors[column]: scores[line, column] for column in high[line].nonzero()[0]}
            for name, score in sorted(own.items(), key=lambda item: (-item[1] if item[1] > 0 else 0, item[0])):
                if not math.isnan(score):
                    yield from self._take(name, score, decisions, line, columns.get(name))
            decisions.alarm[line], active = bool(state.causes), self._active()
            blamed = (name for cause in state.causes.values() for name in cause.members if name in columns)
            decisions.blamed[line, [columns[name] for name in blamed]] = True
            line += 1
        state.count, state.time = first + len(decisions), int(decisions.times[-1])

    def _active(self) -> Collection[str]:
        return [name for name, track in self.state.tracks.items() if track.high or track.cause is not None]

    def _take(self, name: str, score: float, decisions: Decisions, line: int, column: int | None) -> Iterator[Turn]:
        state, alerts, moment = self.state, self._alerts, int(decisions.times[line])
        track = state.tracks.get(name) or state.tracks.setdefault(name, Track())
        track.since = track.since if track.high or track.cause is not None else moment
        track.high = track.high + 1 if score >= self._threshold else 0
        track.severe = track.severe + 1 if score >= self._threshold + alerts.critical_margin else 0
        calm = score < self._threshold - alerts.clear_margin and state.count > state.doubt
        track.calm = track.calm + 1 if calm else 0
        deviation = 0.0 if column is None else float(decisions.deviation[line, column])
        if track.cause is None:
            if track.high >= alerts.raise_after and column is not None:
                self._admit(name, track, deviation, gradual=bool(decisions.gradual[line, column]))
                yield from self._place(name, track, line)
            return
        subject, cause = track.cause, state.causes[track.cause]
        track.deviation += (deviation - track.deviation) / self._window
        # What came gradually and hovers at the limit is not over at the first dip. What was mended is.
        hovers = track.gradual and 0 < track.calm < _HOVERING * self._window
        hovers = hovers and (abs(track.deviation) > abs(track.first) / 3 or self._hands_over(name, decisions, line))
        if column is not None and state.count - cause.joined <= _SHOWS * self._window:
            now = decisions.observed[line, column] - decisions.expected[line, column]
            if 3 * now * np.sign(track.first) > self._threshold * decisions.tolerance[line, column]:
                track.calm = 0
        if track.calm >= max(track.patience, alerts.clear_after) and not hovers:
            track.ended = cause.left[name] = state.count
            yield from self._leave(name, track, line)
        elif column is not None and self._has_moved_on(track, float(decisions.tolerance[line, column])):
            yield from self._leave(name, track, line, moved_on=True)
            track.since, track.gradual = moment, True  # Whatever it does next, it is on the move.
            track.level, track.level_since, track.settled = track.deviation, state.count, False
            yield self._open(f"{name}/{moment}", name, track, line)._replace(moved_on=True)
        elif track.severe >= alerts.raise_after and cause.severity == "warning":
            cause.severity = "critical"
            yield Turn(line, "escalated", subject, cause, name)

    def _hands_over(self, name: str, decisions: Decisions, line: int) -> bool:
        """Of two sensors that are expected from each other, a small fault may look like one's and then the other's."""
        taken = self._one_way.union(*(cause.members for cause in self.state.causes.values()))
        near = decisions.scores[line] >= self._threshold / 3
        return name not in self._one_way and any(decisions.sensors[one] not in taken for one in near.nonzero()[0])

    def _admit(self, name: str, track: Track, deviation: float, *, gradual: bool) -> None:
        count, away = self.state.count, (self.state.count - track.high - track.ended) / self._window
        track.returns = track.returns + 1 if away <= 2 else 0
        track.patience = self._alerts.clear_after << min(max(track.returns - 1, 0), _MOST_DOUBLINGS)
        if name in self._one_way and away <= _RECURRING:
            track.patience = max(track.patience, _RECURRING_CALM * self._window)
        days = round((gap := track.since - track.began) / DAY)
        daily = 1 <= days <= 3 and abs(gap - days * DAY) <= _SAME_HOUR and deviation * track.first > 0
        track.began, track.days = track.since, track.days + 1 if daily else 0
        if track.days >= _DAILY:  # It is off in one part of the day's work, and over only once it stays away.
            track.patience = max(track.patience, round(_BRIDGE * away * self._window / days))
        track.gradual, track.first = gradual, deviation
        track.deviation, track.level, track.level_since, track.settled = deviation, deviation, count, False

    def _place(self, name: str, track: Track, line: int) -> Iterator[Turn]:
        """Put a sensor that has passed the threshold with its cause."""
        count = self.state.count
        for subject, cause in reversed(self.state.causes.items()):
            if self._belongs(name, track, cause):
                is_news = count - cause.joined > _TOGETHER * self._window and name not in cause.left
                is_news &= len(cause.members) < _UPSET
                track.cause, cause.joined = subject, cause.joined if name in cause.left else count
                others = [self.state.tracks[member] for member in cause.members]
                if all(other.calm and other.gradual for other in others):  # It takes over from them.
                    track.gradual, is_news = True, False
                cause.members.append(name)
                if is_news:
                    cause.severity = "critical"
                    yield Turn(line, "escalated", subject, cause, name)
                return
        yield self._open(f"{name}/{track.since}" if name in self.state.causes else name, name, track, line)

    def _belongs(self, name: str, track: Track, cause: Cause) -> bool:
        count, tracks = self.state.count, [self.state.tracks[member] for member in cause.members]
        if count - cause.left.get(name, NEVER) <= _REMEMBERED * self._window:
            return True
        one_way, together = name in self._one_way, (_LATE if track.gradual else _TOGETHER) * self._window
        alike = [
            other for member, other in zip(cause.members, tracks, strict=True) if (member in self._one_way) == one_way
        ]
        if track.gradual and any(other.gradual for other in alike) and count - cause.opened <= _SLOWLY * self._window:
            return True
        if one_way:  # A bearing must not hide in an upset that is still spreading.
            return count - cause.opened <= together
        slight = track.gradual or not track.severe  # A violent one is no creep under another name.
        handed_over = all(other.calm and ((other.gradual and slight) or other.calm <= self._window) for other in tracks)
        return len(tracks) >= _UPSET or handed_over or count - cause.joined <= together

    def _open(self, subject: str, name: str, track: Track, line: int) -> Turn:
        severity: Severity = "critical" if track.severe >= self._alerts.raise_after else "warning"
        cause = self.state.causes[subject] = Cause(track.since, severity, [name], self.state.count, self.state.count)
        track.cause = subject
        return Turn(line, "raised", subject, cause, name)

    def _leave(self, name: str, track: Track, line: int, *, moved_on: bool = False) -> Iterator[Turn]:
        subject, track.cause = track.cause or "", None
        cause = self.state.causes[subject]
        cause.members.remove(name)
        if not cause.members:
            del self.state.causes[subject]
            yield Turn(line, "cleared", subject, cause, name, moved_on)

    def _has_moved_on(self, track: Track, tolerance: float) -> bool:
        """A creep takes longer to count as settled, and is then allowed to go on at any pace that passed for that."""
        count, level, moved = self.state.count, abs(track.level), track.deviation - track.level
        band, needed = tolerance / 3 + level / 6, (_SLOWLY if track.gradual else _SETTLED) * self._window
        if not track.settled:
            if abs(moved) > band:
                track.level, track.level_since = track.deviation, count
            track.settled = count - track.level_since > needed
            return False
        if track.gradual:
            track.level += math.copysign(min(abs(moved), 2 * band / needed), moved)
        # What comes daily settles at nothing in between, so it is held against its daily size.
        usual = 1.5 * track.first if track.days >= _DAILY and level < abs(track.first) else track.level
        further = abs(track.deviation) > abs(usual) or track.deviation * usual < 0
        return further and abs(moved) > max(tolerance, level / 2) and track.high >= self._alerts.raise_after
