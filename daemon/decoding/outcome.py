"""What comes of decoding: readings, and a reason for all that gave none."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from forefault.readings import Readings
from forefault.values.fields import Reason, Refused, quoted

__all__ = ["Decoded", "Reason", "Refused", "Rejection", "quoted"]


class Rejection(NamedTuple):
    """One reason that applied to one message, `count` times. `detail` tells of the first."""

    topic: str
    reason: Reason
    detail: str
    count: int = 1  # type: ignore[assignment]


@dataclass(slots=True)
class Decoded:
    readings: dict[str, Readings] = field(default_factory=dict)
    queued: dict[str, Readings] = field(default_factory=dict)  # From a backlog without times, so with estimated ones.
    units: dict[str, dict[str, str]] = field(default_factory=dict)  # Only those that are new or have changed.
    rejections: list[Rejection] = field(default_factory=list)
    rebirths: list[tuple[str, bytes]] = field(default_factory=list)  # To publish at QoS 0, not retained.
    count: int = 0  # Values in `readings`, those that stand for a bad one included.
