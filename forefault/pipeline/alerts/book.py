"""One asset's open alerts: their ids, what operators did to them, and which messages may be published."""

from __future__ import annotations

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from forefault.pipeline.grid import NEVER
from forefault.pipeline.messages import Action, Alert, AlertEvent, AlertKind, LimitForecast, SensorEvidence, Severity
from forefault.settings import AssetSettings
from forefault.times import format_duration, format_time

_EVERYTHING = ""
_MOST_WITHHELD = 1000


class Change(msgspec.Struct, frozen=True):
    """What a watch found. An asset has at most one open alert of a kind about one subject."""

    time: int
    kind: AlertKind
    subject: str
    event: AlertEvent
    severity: Severity | None
    since: int
    summary: str
    score: float | None = None
    sensors: tuple[SensorEvidence, ...] = ()
    forecast: LimitForecast | None = None
    assets: tuple[str, ...] = ()
    covered_by: str | None = None


class BookEntry(msgspec.Struct):
    latest: Alert
    raised: int
    worded: int  # When its sentence was written.
    published: bool  # Subscribers know of it, so they must hear its end even under a shelf.


class BookState(msgspec.Struct):
    entries: dict[str, BookEntry] = {}  # By slot: "kind/subject".
    shelves: dict[str, int] = {}  # The wall time at which each ends, by slot, by kind, or for everything.
    outgoing: list[Alert] = []
    rewinds: int = 0  # How often the asset's clock stepped back. Times repeat then, and ids must not.


class Book:
    def __init__(self, asset: str, settings: AssetSettings, model: str | None, state: BookState) -> None:
        self.state = state
        self._asset, self._settings, self._model = asset, settings, model

    @property
    def open(self) -> list[Alert]:
        """Critical ones first, then in the order raised."""
        return sorted((entry.latest for entry in self.state.entries.values()), key=lambda a: a.severity != "critical")

    @property
    def shelved_until(self) -> int | None:
        return self.state.shelves.get(_EVERYTHING)

    @property
    def next_expiry(self) -> int:
        return min(self.state.shelves.values(), default=-NEVER)

    @property
    def next_escalation(self) -> int:
        """The event time at which a warning will have been ignored for too long."""
        after = self._settings.alerts.escalate_after
        if after is None:
            return -NEVER
        return min((entry.raised + after for entry in self._ignored().values()), default=-NEVER)

    @property
    def is_full(self) -> bool:
        return len(self.state.outgoing) >= _MOST_WITHHELD

    def is_audible(self, kind: AlertKind) -> bool:
        """Whether a new alert of this kind would be published."""
        return not (self._settings.alerts.shadow or self._shelf(f"{kind}/"))

    def open_of(self, kind: AlertKind) -> dict[str, Alert]:
        """By subject."""
        entries = self.state.entries.items()
        return {slot.partition("/")[2]: entry.latest for slot, entry in entries if entry.latest.kind == kind}

    def worded(self, alert: Alert) -> int:
        return next(entry.worded for entry in self.state.entries.values() if entry.latest.id == alert.id)

    def record(self, change: Change) -> None:
        self.escalate_ignored(change.time - 1)
        slot = f"{change.kind}/{change.subject}"
        entry = self.state.entries.get(slot)
        if change.event == "raised" and entry is None:
            entry = self.state.entries[slot] = BookEntry(self._blank(slot, change), change.time, change.time, False)
        elif entry is None:
            return
        entry.worded = change.time
        self._announce(
            slot,
            change.event,
            change.time,
            severity=change.severity or entry.latest.severity,
            acknowledged=entry.latest.acknowledged and change.event == "cleared",
            summary=f"{self._asset}: {change.summary}",
            score=change.score,
            threshold=self._settings.threshold,
            model=self._model,
            sensors=change.sensors,
            forecast=change.forecast,
            assets=change.assets,
            covered_by=entry.latest.covered_by if change.event == "cleared" else change.covered_by,
        )

    def escalate_ignored(self, moment: int) -> None:
        after = self._settings.alerts.escalate_after
        if after is None:
            return
        for slot, entry in sorted(self._ignored().items(), key=lambda item: item[1].raised):
            if entry.raised + after <= moment:
                note = f"Not acknowledged within {format_duration(after)}."
                self._announce(slot, "escalated", entry.raised + after, severity="critical", note=note)

    def close_all(self, moment: int, why: str) -> None:
        for slot in list(self.state.entries):
            self._announce(slot, "cleared", moment, summary=f"{self._asset}: {why}")

    def act(self, action: Action) -> None:
        entries, shelves = self.state.entries, self.state.shelves
        scope = action.kind or _EVERYTHING
        if action.alert is not None:
            found = [slot for slot, entry in entries.items() if entry.latest.id == action.alert]
            if not found:
                return
            scope = found[0]
        if action.verb == "shelve" and action.until is not None and action.until > action.time:
            shelves[scope] = action.until
        elif action.verb == "unshelve":
            self.state.shelves = {key: end for key, end in shelves.items() if not _covers(scope, key)}
        elif action.verb == "ack":
            for slot, entry in entries.items():
                if _covers(scope, slot) and not entry.latest.acknowledged:
                    self._announce(slot, "acknowledged", action.time, acknowledged=True, by=action.by, note=action.note)
        self._announce_shelves(action.time, action.by, action.note)

    def expire(self, now: int) -> None:
        while (ending := self.next_expiry) <= now:
            self.state.shelves = {key: end for key, end in self.state.shelves.items() if end > ending}
            self._announce_shelves(ending, None, "The shelf expired.")

    def leave_shadow(self) -> None:
        """Publish the open alerts that shadow mode kept back: they would otherwise stand unseen."""
        for slot, entry in self.state.entries.items():
            if not (entry.published or self._settings.alerts.shadow or self._shelf(slot) or entry.latest.covered_by):
                self._announce(slot, "raised", entry.latest.moment)

    def drain(self, *, backlog: bool) -> list[Alert]:
        """The messages so far. After a backlog, an alert that both began and ended among them is history."""
        alerts, self.state.outgoing = self.state.outgoing, []
        if not backlog:
            return alerts
        over = {a.id for a in alerts if a.event == "raised"} & {a.id for a in alerts if a.event == "cleared"}
        return [replace(alert, historical=True) if alert.id in over else alert for alert in alerts]

    def _ignored(self) -> dict[str, BookEntry]:
        return {
            slot: entry
            for slot, entry in self.state.entries.items()
            if entry.latest.severity == "warning" and not entry.latest.acknowledged and not entry.latest.shelved_until
        }

    def _blank(self, slot: str, change: Change) -> Alert:
        identity = msgspec.json.encode([self._asset, slot, change.since, self.state.rewinds])
        return Alert(
            id=hashlib.sha256(identity).hexdigest()[:12],
            seq=0,
            asset=self._asset,
            kind=change.kind,
            event="raised",
            severity="warning",
            time="",
            since=format_time(change.since),
            threshold=self._settings.threshold,
            summary="",
        )

    def _shelf(self, slot: str) -> str | None:
        ends = [end for scope, end in self.state.shelves.items() if _covers(scope, slot)]
        return format_time(max(ends)) if ends else None

    def _announce_shelves(self, moment: int, by: str | None, note: str | None) -> None:
        for slot, entry in self.state.entries.items():
            if (shelf := self._shelf(slot)) != entry.latest.shelved_until:
                self._announce(slot, "shelved" if shelf else "unshelved", moment, by=by, note=note)

    def _announce(self, slot: str, event: AlertEvent, moment: int, **changes: Any) -> None:
        entry, shelf = self.state.entries[slot], self._shelf(slot)
        hushed = shelf is not None and (event in ("raised", "escalated") or not entry.published)
        hushed |= changes.get("covered_by", entry.latest.covered_by) is not None
        suppressed = hushed or (self._settings.alerts.shadow and not (entry.published and event == "cleared"))
        entry.published |= not suppressed
        entry.latest = replace(
            entry.latest,
            seq=entry.latest.seq + 1,
            event=event,
            time=format_time(moment),
            shelved_until=shelf,
            suppressed=suppressed,
            **{"by": None, "note": None} | changes,
        )
        self.state.outgoing.append(entry.latest)
        if event == "cleared":
            del self.state.entries[slot]


def _covers(scope: str, slot: str) -> bool:
    return scope in (_EVERYTHING, slot, slot.partition("/")[0])
