"""All assets, as one state machine over journal entries. It has no clock and no socket, and sends nothing.

The live loop and crash recovery apply the same entries in the same order. Recovery throws the effects away, because
they were committed together with their entries.
"""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import dataclass, field

from daemon.engine.actions import carry_out, read_command
from daemon.engine.assets import Asset
from daemon.engine.entries import Arrived, Entry, Feed, Requested, Resumed, Switched, Tick
from daemon.formats import Decoder, Reason
from daemon.formats.decoder import Message
from daemon.store.requests import Answer, Request
from daemon.topics import Topics
from forefault.history import HistoryWriter
from forefault.pipeline.messages import Alert
from forefault.pipeline.monitor import Output
from forefault.readings import Readings
from forefault.settings import Settings
from lstm_model.versions import ModelStore


@dataclass
class Effects:
    """What entries have caused."""

    alerts: list[tuple[Alert, bool]] = field(default_factory=list)  # With whether it was in shadow mode.
    answers: list[tuple[Request, Answer]] = field(default_factory=list)
    changed: set[str] = field(default_factory=set)  # Assets.
    appeared: list[str] = field(default_factory=list)
    rejections: list[tuple[str, str, str | None, int]] = field(default_factory=list)  # Topic, reason, detail, count.
    rebirths: list[tuple[str, bytes]] = field(default_factory=list)
    arrivals: list[tuple[int, int]] = field(default_factory=list)  # Time, and how many messages, now fed.
    readings: int = 0
    fates: Counter[str] = field(default_factory=Counter)
    decisions: int = 0


class Fleet:
    def __init__(self, settings: Settings, decoder: Decoder, models: ModelStore, history: HistoryWriter) -> None:
        self.settings, self.decoder, self.models, self.history = settings, decoder, models, history
        self.assets: dict[str, Asset] = {}
        self.retired: dict[str, str | None] = {}  # With the version that each last ran.
        self.unsaved: set[str] = set()  # Assets that differ from their snapshots.
        self.waiting: list[Message] = []
        self.effects = Effects()
        self._arrivals: list[tuple[int, int]] = []
        self._due: int | None = None

    @property
    def due(self) -> int:
        """The earliest time at which a tick would do anything."""
        if self._due is None:
            self._due = min([asset.monitor.due for asset in self.assets.values()], default=sys.maxsize)
        return self._due

    def take_effects(self) -> Effects:
        effects, self.effects = self.effects, Effects()
        return effects

    def apply(self, entry: Entry) -> None:
        self._due = None
        match entry:
            case Arrived(messages):
                self.waiting += messages
                self._arrivals.append((messages[-1][2], len(messages)))
            case Feed(backlog):
                self._feed(backlog)
            case Tick(now):
                for asset in self.assets.values():
                    if asset.monitor.due <= now:
                        self._note(asset, asset.guarded(asset.monitor.tick, now))
            case Resumed(now):
                for asset in self.assets.values():
                    asset.monitor.resume(now)
                self.unsaved.update(self.assets)
                self.effects.changed.update(self.assets)
            case Switched(name, version):
                asset = self._asset(name)
                self._note(asset, asset.switch(version))
            case Requested(request):
                self._act(request)

    def configure(self, settings: Settings, decoder: Decoder) -> None:
        """Not an entry: a checkpoint follows at once, so the journal never spans two sets of settings."""
        self.settings, self.decoder, self._due = settings, decoder, None
        self.history.configure(settings.history)
        for asset in self.assets.values():
            for output in asset.configure(settings):
                self._note(asset, output)

    def _feed(self, backlog: bool) -> None:
        messages, self.waiting, now = self.waiting, [], self._arrivals[-1][0]
        self.effects.arrivals += self._arrivals
        self._arrivals = []
        decoded = self.decoder.decode(messages)
        self.effects.readings += decoded.count
        self.effects.fates["retained"] += sum([message[3] for message in messages])
        self.effects.rebirths += decoded.rebirths
        for topic, reason, detail, count in decoded.rejections:
            self.effects.rejections.append((topic, reason, None if reason.routine else detail, count))
        for name, units in decoded.units.items():
            self.history.add_units(name, units)
        for name, readings in decoded.readings.items():
            self._feed_asset(self.assets.get(name) or self._asset(name), readings, now, backlog)
        if self.settings.mqtt.commands:
            self._obey(messages)

    def _feed_asset(self, asset: Asset, readings: Readings, now: int, backlog: bool) -> None:
        self.history.add(asset.name, readings)
        if asset.first_reading is None:
            asset.first_reading = int(readings.times.min())
        self._note(asset, asset.guarded(asset.monitor.feed, readings, now, backlog=backlog))

    def _obey(self, messages: list[Message]) -> None:
        topics = Topics.of(self.settings)
        for topic, payload, arrival, retained in messages:
            # A command for an unknown asset is for another daemon.
            if not topic.endswith("/command") or (name := topics.commanded(topic)) not in self.assets or not payload:
                continue
            try:
                if retained:
                    raise ValueError("a retained command is ignored, as it would be obeyed at every subscription")
                self._act(read_command(name, payload, arrival))
            except ValueError as error:
                self.effects.rejections.append((topic, Reason.UNREADABLE, f"not obeyed: {error}", 1))

    def _act(self, request: Request) -> None:
        asset = self.assets.get(request.asset)
        if asset is None:
            self.effects.answers.append((request, Answer(False, f"This daemon watches no asset {request.asset}.")))
            return
        answer, output = carry_out(request, asset)
        self.effects.answers.append((request, answer))
        self._note(asset, output)
        if request.action == "retire":
            self.retired[asset.name] = self.assets.pop(asset.name).version
            self.decoder.forget(asset.name)

    def _asset(self, name: str) -> Asset:
        if name not in self.assets:
            asset = self.assets[name] = Asset(name, self.settings, self.models)
            self.effects.appeared.append(name)
            if version := self.retired.pop(name, None):
                self._note(asset, asset.switch(version))
        return self.assets[name]

    def _note(self, asset: Asset, output: Output | None) -> None:
        self.unsaved.add(asset.name)
        self.effects.changed.add(asset.name)
        if fates := asset.new_fates():
            self.effects.fates.update(fates)
        if output:
            self.effects.decisions += len(output.decisions) if output.decisions is not None else 0
            for alert in output.alerts:
                self.effects.alerts.append((alert, asset.settings.alerts.shadow))
                self.history.add_alert(alert)
