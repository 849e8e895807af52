"""Keep apart the things that take turns on one topic, where only a field of unknown meaning says which is which.

An `id` may be a probe's or the message's, and `"where": "inlet"` may as well be a state. What the field does tells:
an identifier comes back, a counter never does, and a state lasts. Until then, readings in doubt are not stored.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any
from zlib import crc32

import msgspec

from forefault.values.fields import Fields, Mark, quoted
from forefault.values.gateways import with_part

_PATIENCE = 16  # Messages for which a new identifier is in doubt. A probe that was replaced loses this many readings.
_MOST_THINGS = 200  # A field with more values is a counter. One of 8 bits has 256.
_CHATTER = 6  # So many more changes than repeats, and a field that has held still is no state after all.
_NEAR = 0.2  # Readings that differ by less than this share may be those of one sensor.


class Fate(Enum):
    KEEP = auto()
    SET_APART = auto()
    WITHHOLD = auto()


class Turns(msgspec.Struct):
    """What one field has done. It is stored. A message that repeats a field at rest changes nothing here."""

    owner: str  # The value whose readings have the sensors' plain names.
    last: str
    reading: float  # The last that was stored,
    time: str  # and its time as sent.
    seen: list[int]  # Checksums of its values.
    away: int = 0  # Messages since the owner's last.
    changes: int = 0  # Less repeats.
    steady: bool = False  # It has held still.
    shared: bool = False  # It identifies.
    counts: bool = False  # It never repeats.

    def at_rest(self, text: str) -> bool:
        return text == self.owner == self.last and self.steady and not self.changes

    def follow(self, mark: Mark, reading: float, time: str) -> Fate:
        before, self.last, checksum = self.last, mark.text, crc32(mark.text.encode(errors="replace"))
        repeated, known = mark.text == before, checksum in self.seen
        self.changes = max(self.changes - 1, 0) if repeated else min(self.changes + 1, _CHATTER)
        if not known:
            self.seen.append(checksum)
            if len(self.seen) > _MOST_THINGS:
                self.seen, self.counts = [], True
                return Fate.KEEP
        elif not repeated and (mark.is_identifier or not self.steady or self.changes == _CHATTER):
            self.shared = True
        self.away = 0 if mark.text == self.owner else self.away + 1
        if self.away and self.shared:
            return Fate.SET_APART if known else Fate.WITHHOLD
        if 0 < self.away <= _PATIENCE and (mark.is_identifier or not (self.steady or repeated)):
            is_near = abs(reading - self.reading) <= _NEAR * max(abs(reading), abs(self.reading))
            if self.steady or (time and time == self.time) or not (is_near and _could_count(before, mark.text)):
                return Fate.WITHHOLD
        if repeated:
            self.owner, self.away, self.steady = mark.text, 0, True
        self.reading, self.time = reading, time
        return Fate.KEEP


def _could_count(before: str, after: str) -> bool:
    if before.isdecimal() and after.isdecimal():
        return int(after) > int(before)
    return len(before) == len(after) >= 8 and " " not in after and any(map(str.isdigit, after))


def part_by_turns(
    fields: Fields, topic: str, known: dict[str, Turns], is_exempt: Callable[[Mark], bool]
) -> list[tuple[Mark, Fate]]:
    """Put its identifier before the name of each value that needs it. Returns the marks that were not simply kept."""
    odd: list[tuple[Mark, Fate]] = []
    keys = tuple({mark.key for mark in fields.marks[:64]})
    for mark in fields.marks:
        if mark.start == mark.end or is_exempt(mark):
            continue
        scope = f"{topic}\n{fields.labels[fields.label_of[mark.start] if fields.label_of else 0]}\n{mark.key}\n"
        span = range(mark.start, mark.end)
        turns = next(filter(None, (known.get(f"{scope}{fields.names[at]}") for at in span)), None)
        if turns and (turns.counts or turns.at_rest(mark.text)):
            fields.deciding -= {mark.key} if turns.counts else set()
            continue
        first = next(
            (at for at in span if fields.names[at] not in keys and as_number(fields.values[at]) is not None), None
        )
        reading = 0.0 if first is None else as_number(fields.values[first]) or 0.0
        time, fields.settled = str(fields.times[mark.start] or "")[:100], False
        if turns is None and first is not None:
            checksum = crc32(mark.text.encode(errors="replace"))
            known[f"{scope}{fields.names[first]}"] = Turns(mark.text, mark.text, reading, time, [checksum])
        elif turns and (fate := turns.follow(mark, reading, time)) != Fate.KEEP:
            odd.append((mark, fate))
    for mark, fate in odd:
        if fate == Fate.SET_APART:
            places = slice(mark.start, mark.end)
            fields.names[places] = [with_part(mark.text, str(name)) for name in fields.names[places]]
    return odd


def as_number(value: Any) -> float | None:
    try:
        return float(value) if type(value) in (float, int, bool, str) else None
    except (ValueError, OverflowError):
        return None


def explain(key: str, text: str, outcome: str, *, everywhere: bool) -> str:
    """Say why readings were kept apart, and what to set. `everywhere`: each value of the message has the field."""
    field = f"{{{key}{'' if everywhere else '?'}}}"
    machines = f', asset: "{field}" if it tells machines apart' * everywhere
    return (
        f"{quoted(key)} is {quoted(text)} here but not in other messages with the same sensors, so {outcome}. Give "
        f'this topic a source with sensor: "{field}.{{sensor}}" if it tells sensors apart{machines}, '
        'or sensor: "{sensor}" if it does neither'
    )
