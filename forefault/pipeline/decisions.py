"""Scored windows, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forefault.readings import Flags, Floats, Times

# Each array of [decisions, sensors], and what it holds for a sensor that a model version lacks.
_BY_SENSOR = {
    "scores": 0.0,
    "observed": np.nan,
    "expected": np.nan,
    "tolerance": np.nan,
    "deviation": np.nan,
    "gradual": False,
    "erratic": False,
    "unfamiliar": False,
    "blamed": False,
}
_ARRAYS = ("times", "score", "alarm", *_BY_SENSOR)


@dataclass(frozen=True, slots=True)
class Decisions:
    sensors: tuple[str, ...]
    times: Times  # [decisions]
    score: Floats  # [decisions]: the highest of `scores`; NaN where nothing could be scored
    alarm: Flags  # [decisions]: true while an anomaly alert stands
    scores: Floats  # [decisions, sensors], in σ: 0 for a sensor that is never blamed, NaN for one that is missing
    observed: Floats  # [decisions, sensors], in the sensor's own units, as are the next two
    expected: Floats
    tolerance: Floats  # The lasting deviation that scores 3σ in these conditions.
    deviation: Floats  # From the expected value, over the span that scores highest.
    gradual: Flags  # [decisions, sensors]: much of that was already there many windows ago
    erratic: Flags  # [decisions, sensors]: it is blamed for how it moves, and not for its level
    unfamiliar: Flags  # [decisions, sensors]: it puts the asset in conditions that training did not cover
    blamed: Flags  # [decisions, sensors]: a standing anomaly alert is about it

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, lines: slice | Flags | Times) -> Decisions:
        return Decisions(self.sensors, *(getattr(self, name)[lines] for name in _ARRAYS))

    @property
    def share(self) -> Floats:
        """[decisions, sensors]: each sensor's part of the blame. While alerts stand, their sensors have all of it."""
        squares = np.nan_to_num(self.scores) ** 2
        squares = np.where(self.alarm[:, None], (squares + 1e-9) * self.blamed, squares)
        return squares / (squares.sum(axis=1, keepdims=True) + 1e-18)

    def last(self) -> Decisions:
        """The last one, holding on to no other's memory."""
        return self if len(self) == 1 else self[np.array([-1])]

    @staticmethod
    def none(sensors: tuple[str, ...]) -> Decisions:
        tables = (np.full((0, len(sensors)), absent) for absent in _BY_SENSOR.values())
        return Decisions(sensors, np.empty(0, np.int64), np.empty(0), np.empty(0, bool), *tables)

    @staticmethod
    def join(parts: Sequence[Decisions]) -> Decisions:
        """All of one or more `parts`, over all their sensors: a new model version may bring or drop some."""
        if len(parts) == 1:
            return parts[0]
        sensors = tuple(dict.fromkeys(name for part in parts for name in part.sensors))
        parts = [part if part.sensors == sensors else part._over(sensors) for part in parts]
        return Decisions(sensors, *(np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS))

    def _over(self, sensors: tuple[str, ...]) -> Decisions:
        tables = (rearranged(getattr(self, name), self.sensors, sensors, absent) for name, absent in _BY_SENSOR.items())
        return Decisions(sensors, self.times, self.score, self.alarm, *tables)


def rearranged(table: np.ndarray, names: tuple[str, ...], wanted: tuple[str, ...], absent: float) -> np.ndarray:
    """`table`, whose last axis is `names`, over the `wanted` ones."""
    if names == wanted:
        return table
    columns = {name: column for column, name in enumerate(names)}
    padded = np.concatenate([table, np.full((*table.shape[:-1], 1), absent, table.dtype)], axis=-1)
    return padded[..., [columns.get(name, -1) for name in wanted]]
