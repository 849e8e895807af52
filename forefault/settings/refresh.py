"""Settings for history and the trainer that keeps models fresh."""

from typing import Annotated, Literal

import msgspec

from forefault.settings.section import Positive, SettingsSection
from forefault.times import DAY, HOUR, Duration


class HistorySettings(SettingsSection, frozen=True):
    keep: Duration = Duration(400 * DAY)
    max_gigabytes: Positive = 10.0

    def __post_init__(self) -> None:
        if self.keep < HOUR:
            raise ValueError("keep must be at least 1h")


class RefreshSettings(SettingsSection, frozen=True):
    learning_period: Duration = Duration(7 * DAY)
    every: Duration = Duration(DAY)
    span: Duration = Duration(60 * DAY)
    margin: Duration = Duration(6 * HOUR)
    # Lasting faults have the baseline as a safety net. What passes in minutes has only this.
    blip_tolerance: Annotated[float, msgspec.Meta(ge=1)] = 4 / 3
    promotion: Literal["automatic", "manual"] = "automatic"
    keep_versions: Annotated[int, msgspec.Meta(ge=2)] = 10

    def __post_init__(self) -> None:
        if not 0 < self.learning_period <= self.span:
            raise ValueError("learning_period must be above zero and no longer than span")
