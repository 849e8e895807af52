"""An alert as history keeps it: from when to when, and which sensors it named."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from forefault.pipeline.messages import Alert


class AlertPeriod(msgspec.Struct, frozen=True):
    asset: str
    id: str
    kind: str
    model: str  # The version that raised it, if any.
    start: int
    end: int | None  # None while it stands.
    sensors: tuple[str, ...]  # All that its messages named, in that order.


def period_of(alert: Alert) -> AlertPeriod | None:
    """What one message says of its alert's period. Silence needs no period: history has no readings there."""
    if alert.event not in ("raised", "escalated", "cleared") or alert.kind == "no_data":
        return None
    end = alert.moment if alert.event == "cleared" else None
    sensors = tuple(sensor.name for sensor in alert.sensors)
    return AlertPeriod(alert.asset, alert.id, str(alert.kind), alert.model or "", alert.start, end, sensors)


def merged(changes: Iterable[AlertPeriod]) -> list[AlertPeriod]:
    """One period an alert, in order of start. The last change counts: a restart repeats them in order."""
    periods: dict[str, AlertPeriod] = {}
    for change in changes:
        known = periods.setdefault(change.id, change)
        sensors = tuple(dict.fromkeys(known.sensors + change.sensors))
        periods[change.id] = msgspec.structs.replace(known, end=change.end, sensors=sensors)
    return sorted(periods.values(), key=lambda period: period.start)


def with_filed(path: Path, changes: Iterable[AlertPeriod]) -> list[AlertPeriod]:
    """The periods in an asset's file of alerts, if it has one, brought up to date."""
    if not path.exists():
        return merged(changes)
    from forefault.history import parquet

    return merged([*parquet.read_alerts(path), *changes])
