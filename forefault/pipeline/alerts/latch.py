"""Delay and hysteresis, for alerts about sensors and their limits.

    closed   --`raise_after` HIGH or worse in a row-->   warning
    warning  --`raise_after` SEVERE in a row-->          critical
    either   --`clear_after` CALM in a row-->            closed

Nothing else opens or closes a latch. Steps that give no evidence are not fed to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import msgspec
import numpy as np

from forefault.pipeline.grid import NEVER
from forefault.pipeline.messages import AlertEvent, Severity
from forefault.readings import Times

_MOST_DOUBLINGS = 3


class LatchLevel(IntEnum):
    CALM = 0
    UNSURE = 1  # Too low to raise an alert, too high to clear one.
    HIGH = 2
    SEVERE = 3


@dataclass(frozen=True, slots=True)
class Rule:
    raise_after: int
    clear_after: int
    window: int  # An alert that returns within two of these is chattering.


class Latch(msgspec.Struct):
    severity: Severity | None = None  # None while closed.
    since: int = NEVER  # The first of the steps that raised the alert.
    high: int = 0
    severe: int = 0
    calm: int = 0
    cleared: int = NEVER
    returns: int = 0

    @property
    def idle(self) -> bool:
        return self.severity is None and not self.high

    def changes(self, times: Times, levels: np.ndarray, rule: Rule) -> Iterator[tuple[int, AlertEvent]]:
        """Take these steps, pausing at each that changes the alert. The work is per run of equal levels."""
        edges = levels[1:] != levels[:-1]
        line = 0
        for end in (*(edges.nonzero()[0] + 1).tolist(), len(times)):
            while line < end:
                taken, event = self._take(int(levels[line]), times[line:end], rule)
                line += taken
                if event:
                    yield line - 1, event

    def _take(self, level: int, times: Times, rule: Rule) -> tuple[int, AlertEvent | None]:
        needed, event = self._awaited(level, rule)
        taken = min(max(needed, 1), len(times)) if event else len(times)
        if level >= LatchLevel.HIGH and self.idle:
            self.since = int(times[0])
        self.high = self.high + taken if level >= LatchLevel.HIGH else 0
        self.severe = self.severe + taken if level == LatchLevel.SEVERE else 0
        self.calm = self.calm + taken if level == LatchLevel.CALM else 0
        if not event or taken < needed:
            return taken, None
        if event == "cleared":
            self.severity, self.cleared = None, int(times[taken - 1])
        else:
            self.severity = "critical" if self.severe >= rule.raise_after else "warning"
        if event == "raised":
            self.returns = self.returns + 1 if self.since - self.cleared <= 2 * rule.window else 0
        return taken, event

    def _awaited(self, level: int, rule: Rule) -> tuple[int, AlertEvent | None]:
        """What more steps at this level lead to, and how many it takes."""
        if self.severity is None and level >= LatchLevel.HIGH:
            return rule.raise_after - self.high, "raised"
        if self.severity == "warning" and level == LatchLevel.SEVERE:
            return rule.raise_after - self.severe, "escalated"
        if self.severity and level == LatchLevel.CALM:
            patience = rule.clear_after << min(max(self.returns - 1, 0), _MOST_DOUBLINGS)
            return patience - self.calm, "cleared"
        return 0, None
