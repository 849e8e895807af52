"""What the pipeline asks of a model. The pipeline cuts windows and runs alerts; a detector scores the windows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Protocol

import msgspec

from forefault.pipeline.decisions import Decisions
from forefault.readings import Floats, Times
from forefault.settings import AssetSettings
from forefault.values.quantities import Role

Memory = Any
"""What a detector carries from one decision to the next: a dict of arrays, which the pipeline stores in snapshots."""


class SensorProfile(msgspec.Struct, frozen=True):
    """What training found out about one sensor."""

    name: str
    hold: int  # A value stands for this long without a new reading.
    frozen_after: int | None  # One value for this long is a frozen sensor; None where training showed that it may rest.
    usual: tuple[float, float] | None = None  # The range of nearly all training rows.
    role: Role = "both"
    codes: tuple[float, ...] = ()  # Values that it sends when it has no measurement.
    wraps_at: float | None = None  # An angle is read as lying from here to 360 further on.

    def role_under(self, settings: AssetSettings) -> Role:
        chosen = settings.sensor(self.name)
        if chosen.context:
            return "context"
        watched = chosen.context is False or chosen.min_deviation
        return chosen.direction or ("both" if watched and self.role == "context" else self.role)


class StopSign(msgspec.Struct, frozen=True):
    """A sensor that is at or under `level` while the asset stands."""

    sensor: str
    level: float
    drive: bool = True  # A run flag, speed or current. The other signs can only bear them out.


class StopRule(msgspec.Struct, frozen=True):
    """An asset stands when most of its drives say so, and `fewest` signs in all.

    So one dead sensor cannot pass for a stop, which would leave a running machine unwatched.
    """

    signs: tuple[StopSign, ...]
    settle: int = 0
    fewest: int = 1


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
    stop: StopRule | None = None

    def stop_under(self, settings: AssetSettings) -> StopRule | None:
        if (chosen := settings.running) is None:
            return self.stop
        rule = self.stop if chosen.detect else None
        if chosen.sensor is not None:
            rule = StopRule((StopSign(chosen.sensor, chosen.above),))
        return msgspec.structs.replace(rule, settle=int(chosen.settle)) if rule and chosen.settle is not None else rule

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sensor.name for sensor in self.sensors)

    @property
    def window_rows(self) -> int:
        return max(round(self.window / self.period), 2)

    @property
    def step_rows(self) -> int:
        return -(-self.step // self.period)


class Detector(Protocol):
    """One model version, bound to one asset's settings."""

    @property
    def version(self) -> str: ...

    @property
    def core(self) -> str:
        """The first version whose memory it can go on with."""

    @property
    def layout(self) -> Layout: ...

    @property
    def units(self) -> Mapping[str, str]: ...

    @property
    def length(self) -> int:
        """How many rows `judge` looks back over. At least `layout.window_rows`."""

    @property
    def dismissed(self) -> Collection[str]:
        """The ids of the alerts that were labelled normal, and that it has learned."""

    def start(self) -> Memory:
        """The memory to begin with, also after a switch from another version."""

    def judge(self, times: Times, rows: Floats, ends: Times, memory: Memory) -> Decisions:
        """Score consecutive decisions, and update `memory` in place. Their `alarm` is left for the pipeline.

        `rows` is [rows, sensors], oldest first. A decision may read `rows[end - length : end]`, which ends with the
        last row at or before its time. Rows are NaN where a sensor was missing, invalid or frozen, where the asset
        was stopped, and before the stream began. How decisions are cut into calls changes nothing.
        """
