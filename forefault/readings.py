"""The one shape in which readings travel, whether they come from a broker, a file or history."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from forefault.times import Period, union

Floats = NDArray[np.float64]
Times = NDArray[np.int64]
Flags = NDArray[np.bool_]

BAD = float("inf")
"""Stands where the source said that it has no good value. Unlike NaN, which is silence, it ends a hold."""


@dataclass(frozen=True, slots=True)
class Readings:
    """One asset's readings, in the order they came. Each line of `values` shares a time; NaN is no reading."""

    sensors: tuple[str, ...]
    times: Times  # [lines]
    values: Floats  # [lines, sensors]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, lines: slice | Flags | Times) -> Readings:
        return Readings(self.sensors, self.times[lines], self.values[lines])

    def between(self, start: int | None, end: int | None) -> Readings:
        """The lines from `start` up to, but without, `end`."""
        if start is None and end is None:
            return self
        limits = np.iinfo(np.int64)
        after = self.times >= (limits.min if start is None else start)
        return self[after & (self.times < (limits.max if end is None else end))]

    def select(self, sensors: tuple[str, ...]) -> Readings:
        """Exactly these sensors, in this order. One that is absent is all NaN."""
        if sensors == self.sensors:
            return self
        known = {name: column for column, name in enumerate(self.sensors)}
        targets = [column for column, name in enumerate(sensors) if name in known]
        values = np.full((len(self), len(sensors)), np.nan)
        values[:, targets] = self.values[:, [known[sensors[column]] for column in targets]]
        return Readings(sensors, self.times, values)

    def last_values(self) -> Floats:
        """[sensors]: each one's last reading, or NaN if it has none."""
        values = self.values[::-1]
        return values[np.isnan(values).argmin(axis=0), np.arange(len(self.sensors))]

    @staticmethod
    def join(parts: Sequence[Readings]) -> Readings:
        """All the lines of `parts`, in order, over all their sensors."""
        if len(parts) == 1:
            return parts[0]
        if not parts:
            return Readings((), np.empty(0, np.int64), np.empty((0, 0)))
        sensors = tuple(dict.fromkeys(name for part in parts for name in part.sensors))
        values = np.concatenate([part.select(sensors).values for part in parts])
        return Readings(sensors, np.concatenate([part.times for part in parts]), values)


def during(times: Times, periods: Iterable[Period]) -> Flags:
    """Which of the times lie in any of the periods."""
    return np.array(union(periods), np.int64).ravel().searchsorted(times, "right") % 2 == 1


def runs_of(flags: Flags | np.bool_) -> Times:
    """[runs, 2]: where each unbroken run of true flags begins, and the place after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
