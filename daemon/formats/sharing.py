"""Put the readings of shared sensors on the lines of their members, in the order in which the messages came."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from fnmatch import fnmatchcase

import msgspec
import numpy as np

from daemon.formats.outcome import Rejection
from daemon.formats.registry import DISCARD, Registry, Slots
from forefault.readings import Floats, Times
from forefault.tags import Tag, TagMap
from forefault.values.fields import Reason, Refused, quoted
from forefault.values.sharing import OLDEST

_MOST_READINGS = 4096  # Of one sensor, kept for members whose readings come late.
Columns = tuple[Times, Times, Times, Floats]
"""For each value of a batch: slot, message, time, and its number before scaling."""


class SharedSensor(msgspec.Struct):
    topic: str
    sender: str
    tag: str
    times: list[int] = []
    values: list[float] = []

    def add(self, time: int, value: float) -> None:
        at = bisect_right(self.times, time)
        if not at or self.times[at - 1] != time:
            self.times.insert(at, time)
            self.values.insert(at, value)
        if len(self.times) > _MOST_READINGS:  # From the far end, since its clock may have stepped back.
            far = 0 if 2 * at > len(self.times) else -1
            del self.times[far], self.values[far]

    def latest(self, time: int) -> int | None:
        at = bisect_right(self.times, time) - 1
        return at if at >= 0 and time - self.times[at] <= OLDEST else None


class SharingState(msgspec.Struct):
    """It is stored."""

    sensors: list[SharedSensor] = []
    taken: dict[str, dict[str, int]] = {}  # For each member's shared sensors, the time of the reading it took last.
    private: set[str] = set()  # Tags that a listed asset sends itself, so that their rows do not mean sharing.


class Sharing:
    def __init__(
        self, state: SharingState, tags: TagMap, registry: Registry, slots: Slots, add_slot: Callable[[Tag], int]
    ) -> None:
        self.state, self.rejections = state, list[Rejection]()
        self._tags, self._registry, self._slots, self._add_slot = tags, registry, slots, add_slot
        self._shares = [self._shares_of(sensor) for sensor in state.sensors]
        self._numbers = {(sensor.sender, sensor.tag): number for number, sensor in enumerate(state.sensors)}
        self.feeds: dict[int, int] = {}  # Slots of shared sensors, with their numbers.
        self._fresh: dict[int, tuple[str, str]] = {}  # Slots of this batch from which on a member has its own sensor.
        self._offers: dict[str, dict[str, list[tuple[int, Tag]]]] = {}
        self._member_slots: dict[tuple[str, str, int], int] = {}

    def _shares_of(self, sensor: SharedSensor) -> tuple[Tag, ...]:
        return tag.shares if (tag := self._tags.resolve(sensor.tag, sensor.sender)) else ()

    def has(self, sender: str, tag: str) -> bool:
        return (sender, tag) in self._numbers

    def lends(self, member: str, sensor: str) -> bool:
        return sensor in self.state.taken.get(member, ()) and (member, sensor) not in self._fresh.values()

    def admit(self, sensor: SharedSensor, most: int) -> int:
        """A shared sensor's number, which it is given at its first reading."""
        if (key := (sensor.sender, sensor.tag)) not in self._numbers:
            if len(self._shares) >= most:
                raise Refused(Reason.TOO_MANY_SENSORS, f"more shared sensors than limits.sensors, {most}")
            self._numbers[key] = len(self._shares)
            self.state.sensors.append(sensor)
            self._shares.append(self._shares_of(sensor))
            self._offers.clear()
        return self._numbers[key]

    def add_own(self, slot: int, asset: str, sensor: str, *, is_new: bool) -> None:
        if is_new or sensor in self.state.taken.get(asset, ()):
            self._fresh[slot] = (asset, sensor)

    def spread(self, slot: Times, message: Times, time: Times, value: Floats) -> Columns:
        fresh, self._fresh = self._fresh, {}
        if not self._shares or not len(slot):
            return slot, message, time, value
        own_from: dict[tuple[str, str], int] = {}
        if fresh:
            for one, first in zip(*map(np.ndarray.tolist, np.unique(slot, return_index=True)), strict=True):
                if one in fresh:
                    own_from[fresh[one]] = min(int(message[first]), own_from.get(fresh[one], len(slot) + message[-1]))
        asset = np.array(self._slots.asset, np.int64)[slot]
        fed = np.flatnonzero(np.isin(slot, list(self.feeds)))
        # A line whose values are all bad may tell of a death.
        good = np.flatnonzero((asset > 0) & np.isfinite(value))
        places = np.stack([message[good], asset[good], time[good]])
        lines = places[:, (np.diff(places, prepend=-1) != 0).any(axis=0)]
        events = [
            (m, 0, t, s, v)
            for m, t, s, v in zip(*(one[fed].tolist() for one in (message, time, slot, value)), strict=True)
        ]
        events += [(m, 1, t, a, 0.0) for m, a, t in set(zip(*lines.tolist(), strict=True))]
        added: list[tuple[int, int, int, float]] = []
        for number, is_line, moment, which, reading in sorted(events, key=lambda event: event[:3]):
            if is_line:
                self._take(self._slots.assets[which], number, moment, own_from, added)
            else:
                self._store(self.feeds[which], moment, reading)
        for member, sensor in own_from:
            self.state.taken.get(member, {}).pop(sensor, None)
        columns = (np.where(asset > 0, slot, DISCARD), message, time, value)
        more = zip(*added, strict=True) if added else [()] * 4
        return tuple(np.concatenate([old, np.array(new, old.dtype)]) for old, new in zip(columns, more, strict=True))  # type: ignore[return-value]

    def _store(self, number: int, time: int, value: float) -> None:
        sensor, shares = self.state.sensors[number], self._shares[number]
        sensor.add(time, value)
        places = {(share.asset, share.sensor) for share in shares}
        if any(fnmatchcase(sensor.sender, share.asset or "") for share in shares):
            return
        for first, theirs in zip(self.state.sensors[:number], self._shares, strict=False):
            if any((share.asset, share.sensor) in places for share in theirs) and first.latest(time) is not None:
                sender = quoted(first.sender)
                detail = f"the shared {quoted(sensor.tag)} comes from {sender} already. Choose one with `within`"
                self.rejections.append(Rejection(sensor.topic, Reason.NAME_CLASH, detail))
                return

    def _take(
        self,
        member: str,
        message: int,
        time: int,
        own_from: dict[tuple[str, str], int],
        added: list[tuple[int, int, int, float]],
    ) -> None:
        if member not in self._offers:
            self._offers[member] = {}
            for number, shares in enumerate(self._shares):
                if share := next((one for one in shares if fnmatchcase(member, one.asset or "")), None):
                    self._offers[member].setdefault(share.sensor, []).append((number, share))
        for name, offers in self._offers[member].items():
            last = self.state.taken.get(member, {}).get(name)
            since = own_from.get((member, name))
            if (last is None and self._registry.has(member, name)) if since is None else since <= message:
                continue  # A member's own sensor comes first.
            for number, share in offers:
                sensor = self.state.sensors[number]
                if (at := sensor.latest(time)) is None:
                    continue
                if sensor.times[at] != last and (slot := self._slot(member, number, share)):
                    self.state.taken.setdefault(member, {})[name] = sensor.times[at]
                    added.append((slot, message, time, sensor.values[at]))
                break

    def _slot(self, member: str, number: int, share: Tag) -> int:
        if (key := (member, share.sensor, number)) not in self._member_slots:
            try:
                self._member_slots[key] = self._add_slot(share.on(member))
            except Refused as refusal:
                self.rejections.append(Rejection(self.state.sensors[number].topic, refusal.reason, str(refusal)))
        return self._member_slots.get(key, DISCARD)
