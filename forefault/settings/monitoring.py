"""Settings for one asset's sensors, running condition and alerts."""

from typing import Annotated, Literal

import msgspec

from forefault.settings.section import Count, Positive, SettingsSection
from forefault.times import DAY, HOUR, Duration

Margin = Annotated[float, msgspec.Meta(ge=0)]


def _require_above_zero(section: SettingsSection, *keys: str) -> None:
    for key in keys:
        if getattr(section, key) == 0:
            raise ValueError(f"{key} must be above zero")


class SensorSettings(SettingsSection, frozen=True):
    unit: str | None = None
    context: bool | None = None  # Unset, as for `direction`: the role that training gave it.
    shared: bool = False
    min_deviation: Positive | None = None
    direction: Literal["both", "high", "low"] | None = None
    valid: tuple[float, float] | None = None
    hold: Duration | None = None
    frozen_after: Duration | None = None
    may_rest: bool = False
    high_limit: float | None = None
    low_limit: float | None = None

    def __post_init__(self) -> None:
        _require_above_zero(self, "frozen_after")
        if self.valid is not None and not self.valid[0] < self.valid[1]:
            raise ValueError("valid must be [lowest, highest], with the lowest first")
        if self.low_limit is not None and self.high_limit is not None and not self.low_limit < self.high_limit:
            raise ValueError("low_limit must be below high_limit")


class RunningSettings(SettingsSection, frozen=True):
    sensor: str | None = None  # Unset: those that training found to show a stop.
    above: float = 0.5
    settle: Duration | None = None
    detect: bool = True


class AlertSettings(SettingsSection, frozen=True):
    raise_after: Count = 2
    clear_after: Count = 2
    clear_margin: Margin = 1.0
    critical_margin: Margin = 3.0
    escalate_after: Duration | None = None
    no_data_after: Duration | None = None
    forecast_horizon: Duration = Duration(6 * HOUR)
    shadow: bool = False

    def __post_init__(self) -> None:
        _require_above_zero(self, "escalate_after", "no_data_after", "forecast_horizon")


class StreamSettings(SettingsSection, frozen=True):
    lateness: Duration | None = None
    max_ahead: Duration = Duration(DAY)
