"""Report by exception: a metric that a device's message leaves out still has its last value.

A model that learned from a historian's samples expects every sensor on a timer, and would call a resting one missing.
"""

from __future__ import annotations

import msgspec

from forefault.times import SECOND
from forefault.values.fields import Fields, Reason

_REPEAT_EVERY = 30 * SECOND  # Twice this is within the shortest hold at the default window, which is two minutes.
_READINGS = frozenset((float, int, bool, str))


Values = dict[str, float | bool | str | None]


class Resting(msgspec.Struct):
    """The latest value of each of a device's metrics."""

    recent: Values = {}  # Sent since the last repeat.
    older: Values = {}
    repeated: int = 0
    newest: int = 0

    def __len__(self) -> int:
        return max(len(self.recent), len(self.older))

    def follow(self, fields: Fields, arrival: int) -> None:
        """Note a message's values, and add those to it that have rested for a while."""
        values = fields.values
        if not _READINGS.issuperset(map(type, values)):
            values = [value if type(value) in _READINGS else None for value in values]
        if Reason.HISTORICAL in fields.notes:
            sent = zip(fields.names, values, fields.times, strict=True)
            self.recent.update((name, value) for name, value, time in sent if (time or arrival) >= self.newest)
        elif values:
            self.recent.update(zip(fields.names, values, strict=True))
            self.newest = max(filter(None, set(fields.times)), default=arrival)
            if (passed := abs(self.newest - self.repeated)) >= _REPEAT_EVERY:
                self._repeat(fields, set(self.recent if passed < 2 * _REPEAT_EVERY else fields.names))

    def _repeat(self, fields: Fields, fresh: set[str]) -> None:
        self.older |= self.recent
        self.recent, self.repeated = {}, self.newest
        for name, value in self.older.items():
            if value is not None and name not in fresh:
                fields.add(name, value, self.newest)
