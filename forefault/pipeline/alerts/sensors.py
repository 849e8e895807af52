"""The `sensor` alert: one sensor is missing, bad, out of range or frozen while its asset is still heard."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

import msgspec
import numpy as np
from msgspec.structs import replace

from forefault.pipeline.alerts.book import Change
from forefault.pipeline.alerts.latch import Latch, LatchLevel, Rule
from forefault.pipeline.alerts.wording import Wording, figure, listed
from forefault.pipeline.grid import WILD, Grid, SensorFault
from forefault.pipeline.scoring import Steps
from forefault.settings import AssetSettings
from forefault.times import format_duration

# Sensors that fail in the same step have one cause, such as a gateway or an input card, and so get one alert.

_FLOOD = 4

Floods = dict[str, list[Change]]
"""By the subject of each joint alert: the raising of every sensor in it that is still faulty."""


def gathered(changes: list[Change], floods: Floods, wording: Wording) -> Iterator[Change]:
    for moment, group in groupby(sorted(changes, key=attrgetter("time")), attrgetter("time")):
        own = list(group)
        for subject in list(floods):
            members = {member.subject for member in floods[subject]}
            recovered = {change.subject for change in own} & members
            own = [change for change in own if change.subject not in members]
            yield from _shrink(floods, subject, recovered, moment)
        raised = [change for change in own if change.event == "raised"]
        if len(raised) >= _FLOOD:
            own = [change for change in own if change.event != "raised"]
            own.append(_joint(raised, wording))
            floods[own[-1].subject] = raised
        yield from own


def _joint(raised: list[Change], wording: Wording) -> Change:
    first, names = raised[0], [change.subject for change in raised]
    since = min(change.since for change in raised)
    sensors = tuple(replace(change.sensors[0], share=round(1 / len(raised), 3)) for change in raised)
    summary = (
        f"{len(names)} sensors have failed together since {wording.time(since, first.time)} ({listed(names)}); "
        f"check their gateway or input card. For one, {first.summary.rpartition(';')[0]}."
    )
    return replace(first, subject=f"{first.subject}/{first.time}", since=since, summary=summary, sensors=sensors)


def _shrink(floods: Floods, subject: str, recovered: set[str], moment: int) -> Iterator[Change]:
    """Take recovered sensors out of a joint alert. Once few are left, it clears and each gets its own."""
    members = floods[subject]
    floods[subject] = left = [member for member in members if member.subject not in recovered]
    if len(left) < _FLOOD:
        del floods[subject]
        but = f", but for {listed([member.subject for member in left])}" if left else ""
        summary = f"the sensors that failed together read properly again{but}."
        yield Change(moment, "sensor", subject, "cleared", None, members[0].since, summary)
        yield from (replace(member, time=moment) for member in left)


# Each sensor by itself.


class SensorState(msgspec.Struct):
    latches: dict[str, Latch] = {}  # Only for sensors that have been faulty, so that healthy assets cost nothing.
    floods: Floods = {}


class SensorWatch:
    def __init__(self, state: SensorState, settings: AssetSettings, grid: Grid, wording: Wording) -> None:
        self._latches, self._floods = state.latches, state.floods
        self._settings, self._grid, self._wording = settings, grid, wording
        layout = grid.layout
        delay = max(layout.window_rows // (2 * layout.step_rows), settings.alerts.raise_after)
        self._rule = Rule(delay, settings.alerts.clear_after, layout.window)

    def watch(self, steps: Steps) -> list[Change]:
        names = self._grid.names
        suspects = {name for name, latch in self._latches.items() if not latch.idle}
        if steps.faults is not None:
            suspects.update(names[column] for column in np.flatnonzero(steps.faults.max(axis=0) > SensorFault.AWAITED))
        changes = []
        for name in sorted(suspects):
            if name in names:
                changes += self._follow(name, steps)
            elif (latch := self._latches.pop(name)).severity:
                summary = f"{name} is no longer watched: this model version does not use it."
                changes.append(Change(int(steps.times[0]), "sensor", name, "cleared", None, latch.since, summary))
        return list(gathered(changes, self._floods, self._wording)) if changes else []

    def _follow(self, name: str, steps: Steps) -> list[Change]:
        column, stop = self._grid.names.index(name), self._grid.stop
        faults = np.zeros(len(steps.times), np.int8) if steps.faults is None else steps.faults[:, column]
        telling = steps.heard & (faults != SensorFault.AWAITED)
        if steps.running is not None and stop and name != stop.signs[0].sensor:
            telling &= steps.running  # Sensors rest, leave their range or lose power with their machine.
        times, faults, raw = steps.times[telling], faults[telling], steps.raw[telling, column]
        rested = np.zeros(len(times)) if steps.rested is None else steps.rested[telling, column]
        levels = np.where(faults == SensorFault.NONE, LatchLevel.CALM, LatchLevel.HIGH)
        latch = self._latches.setdefault(name, Latch())
        changes = []
        for line, event in latch.changes(times, levels, self._rule):
            moment, fault = int(times[line]), SensorFault(faults[line])
            summary = self._sentence(name, fault, raw[line], self._wording.time(latch.since, moment), int(rested[line]))
            sensors = (self._wording.evidence(name, np.nan if fault == SensorFault.MISSING else raw[line]),)
            changes.append(Change(moment, "sensor", name, event, latch.severity, latch.since, summary, None, sensors))
        return changes

    def _sentence(self, name: str, fault: SensorFault, value: float, since: str, rested: int) -> str:
        if fault == SensorFault.MISSING:
            return f"{name} has been missing since {since} while other readings arrive; check its wiring and its tag."
        if fault == SensorFault.BAD:
            return f"{name} has been reported as bad or empty since {since}; check the instrument and its input."
        amount = self._wording.amount(name, value)
        if fault == SensorFault.OUT_OF_RANGE:
            valid = self._settings.sensor(name).valid
            where = f"its valid range of {figure(valid[0])} to {figure(valid[1])}" if valid else "any possible range"
            if abs(value) < WILD and not (valid and not valid[0] <= value <= valid[1]):
                return f"{name} has read {value:g}, an error code, since {since}; check the instrument and its wiring."
            return f"{name} reads {amount}, outside {where}, since {since}; check the instrument and its wiring."
        if fault == SensorFault.FROZEN:
            return (
                f"{name} has been frozen at {amount} for {format_duration(rested)}; check the instrument and its link."
            )
        return f"{name} reads properly again ({amount}; faulty from {since})."
