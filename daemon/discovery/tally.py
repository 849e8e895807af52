"""Read messages one at a time with the daemon's own decoder, and keep count of what came."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from daemon.decoding import Decoder, Message, Reason, Rejection
from daemon.decoding.identity import as_number
from daemon.decoding.routes import Route
from forefault.readings import Readings
from forefault.settings import Settings
from forefault.settings.sources import SourceSettings
from forefault.values.fields import Fields, Labels


class Reading(NamedTuple):
    asset: str
    sensor: str
    value: float
    time: int


class Carried(NamedTuple):
    """One name as a topic carries it, before any mapping."""

    topic: str
    format: str
    labels: Labels
    name: str


@dataclass
class Pace:
    """How often something comes."""

    count: int = 0
    first: int = 0
    last: int = 0

    def add(self, time: int) -> None:
        self.first, self.last = (min(self.first, time), max(self.last, time)) if self.count else (time, time)
        self.count += 1

    @property
    def interval(self) -> float | None:
        return (self.last - self.first) / (self.count - 1) if self.count > 1 else None


@dataclass
class TopicTally:
    configured: bool = True  # The daemon would read it with the settings as they are.
    messages: int = 0
    live: Pace = field(default_factory=Pace)
    formats: set[str] = field(default_factory=set)
    sensors: set[tuple[str, str]] = field(default_factory=set)
    skews: deque[int] = field(default_factory=lambda: deque(maxlen=25))
    counts: Counter[Reason] = field(default_factory=Counter)
    details: dict[Reason, str] = field(default_factory=dict)

    @property
    def skew(self) -> float | None:
        """The sender's clock minus ours, delay included."""
        return median(self.skews) if self.skews else None


@dataclass
class SensorTally:
    value: float = 0.0
    pace: Pace = field(default_factory=Pace)
    out_of_range: int = 0


class StreamTally:
    def __init__(self, settings: Settings, first: Sequence[str] = (), last: Sequence[str] = ()) -> None:
        """`first` and `last` are topic patterns to try before and after the configured sources."""
        sources = (*map(SourceSettings, first), *settings.sources, *map(SourceSettings, last))
        self.settings = settings
        self.topics: dict[str, TopicTally] = {}
        self.assets: dict[str, dict[str, SensorTally]] = {}
        self.units: dict[str, dict[str, str]] = {}
        self.carried: dict[Carried, float | None] = {}  # With the latest number that it had.
        self._decoder = Decoder(replace(settings, sources=sources), watcher=self._watch, repeat_resting=False)
        self._seen: list[tuple[Route, Fields]] = []

    def add(self, message: Message) -> tuple[list[Reading], list[Rejection]]:
        """Return the message's readings, and those of its rejections that are new for its topic."""
        topic, _, arrival, retained = message
        self._seen.clear()
        decoded = self._decoder.decode([message])
        rejections = [rejection for rejection in decoded.rejections if rejection.reason != Reason.NO_SOURCE]
        if not self._seen and not rejections:
            return [], []
        for asset, units in decoded.units.items():
            self.units.setdefault(asset, {}).update(units)
        readings = [one for asset, table in decoded.readings.items() for one in self._take(asset, table)]
        has_room = len(self.topics) < self.settings.limits.tags
        tally = self.topics.setdefault(topic, TopicTally()) if has_room else self.topics.get(topic, TopicTally())
        tally.messages += 1
        tally.sensors.update(reading[:2] for reading in readings)
        for route, fields in self._seen:
            tally.formats.add(fields.format)
            tally.configured = route.source.settings in self.settings.sources
        if not retained:
            tally.live.add(arrival)
            if readings and (newest := max(reading.time for reading in readings)) != arrival:
                tally.skews.append(newest - arrival)
        news = [rejection for rejection in rejections if rejection.reason not in tally.counts]
        for rejection in rejections:
            tally.counts[rejection.reason] += rejection.count
            tally.details.setdefault(rejection.reason, rejection.detail)
        return readings, news

    def _watch(self, route: Route, fields: Fields) -> None:
        self._seen.append((route, fields))
        limits = self.settings.limits
        labels = [tuple(pair for pair in one if type(pair[1]) in (str, int)) for one in fields.labels]
        for number, name in enumerate(fields.names):
            if type(name) in (str, int) and len(str(name)) <= limits.name_length and len(self.carried) < limits.tags:
                label = labels[fields.label_of[number] if fields.label_of else 0]
                carried = Carried(route.topic, fields.format, label, str(name))
                value = as_number(fields.values[number])
                self.carried[carried] = self.carried.get(carried) if value is None else value

    def _take(self, asset: str, table: Readings) -> list[Reading]:
        settings, readings = self.settings.for_asset(asset), []
        lines, columns = np.nonzero(np.isfinite(table.values))
        for time, column, value in zip(
            table.times[lines].tolist(), columns.tolist(), table.values[lines, columns].tolist(), strict=True
        ):
            name = table.sensors[column]
            sensor = self.assets.setdefault(asset, {}).setdefault(name, SensorTally())
            sensor.value = value
            sensor.pace.add(time)
            valid = settings.sensor(name).valid
            if valid and not valid[0] <= value <= valid[1]:
                sensor.out_of_range += 1
            else:
                readings.append(Reading(asset, name, value, time))
        return readings
