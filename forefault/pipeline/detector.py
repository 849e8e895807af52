"""What the pipeline asks of a model. The pipeline cuts windows and runs alerts; a detector scores the windows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import msgspec

from forefault.readings import Flags, Floats, Times

Memory = dict[str, Floats]
"""What a detector carries from one decision to the next. The pipeline stores it in its snapshots."""


class SensorProfile(msgspec.Struct, frozen=True):
    """How one sensor reported in training."""

    name: str
    hold: int  # A value stands for this long without a new reading.
    frozen_after: int | None  # One value for this long is a frozen sensor; None where training showed that it may rest.
    usual: tuple[float, float] | None = None  # The range of nearly all training rows.


class Silence(msgspec.Struct, frozen=True):
    """A time in which a whole asset sent nothing."""

    start: int
    length: int
    stopped: bool = False  # It was last seen stopped.


class Layout(msgspec.Struct, frozen=True):
    """The rows and windows that a model was trained on."""

    sensors: tuple[SensorProfile, ...]
    period: int  # The row at time t, a multiple of this, is the mean of the readings in (t - period, t].
    window: int
    step: int
    silences: tuple[Silence, ...] = ()  # Those at the end of training,
    silences_span: int = 0  # which lasted this long.

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sensor.name for sensor in self.sensors)

    @property
    def window_rows(self) -> int:
        return max(round(self.window / self.period), 2)

    @property
    def step_rows(self) -> int:
        return -(-self.step // self.period)


@dataclass(frozen=True, slots=True)
class Evidence:
    """A detector's findings, one line a decision."""

    score: Floats  # [decisions], in σ; NaN where nothing could be scored
    share: Floats  # [decisions, sensors], summing to 1; 0 for a sensor that is missing or never blamed
    observed: Floats  # [decisions, sensors], in the sensor's own units
    expected: Floats  # [decisions, sensors]
    erratic: Flags | None = None  # [decisions]: the worst sensor is blamed for how it moves, and not for its level


class Detector(Protocol):
    """One model version, bound to one asset's settings."""

    @property
    def version(self) -> str: ...

    @property
    def layout(self) -> Layout: ...

    @property
    def units(self) -> Mapping[str, str]: ...

    @property
    def length(self) -> int:
        """How many rows `judge` looks back over. At least `layout.window_rows`."""

    def start(self) -> Memory:
        """The memory to begin with, also after a switch from another version."""

    def judge(self, times: Times, rows: Floats, ends: Times, memory: Memory) -> Evidence:
        """Score consecutive decisions, and update `memory` in place.

        `rows` is [rows, sensors], oldest first. A decision may read `rows[end - length : end]`, which ends with the
        last row at or before its time. Rows are NaN where a sensor was missing, invalid or frozen, where the asset
        was stopped, and before the stream began. How decisions are cut into calls changes nothing.
        """
