"""The four lists that `forefault alerts` can show, each as records for a file and as lines for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from daemon.operator.log import Life, sent
from daemon.store.reading import LoggedAlert
from forefault.display import local_time, rough
from forefault.times import format_time, parse_time

Record = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Sheet(Generic[T]):
    columns: Sequence[str]  # Of a record, in the order of the CSV file.
    record: Callable[[T], Record]
    titles: Sequence[str]  # Of a line.
    line: Callable[[T, str | None], Sequence[str]]  # Given the time zone.


def _alert_record(life: Life) -> Record:
    record = {column: getattr(life, column) for column in ALERTS.columns}
    return record | {key: record[key] and format_time(record[key]) for key in ("raised", "cleared", "acknowledged")}


def _alert_line(life: Life, timezone: str | None) -> Sequence[str]:
    stood = "open" if life.cleared is None else rough(life.cleared - life.raised)
    acknowledged = "no" if life.acknowledged is None else f"by {life.acknowledged_by}"
    summary = _marked(life.summary.removeprefix(f"{life.asset}: "), life.published, life.historical)
    return (
        local_time(life.raised, timezone),
        life.id,
        life.asset,
        life.kind,
        life.severity,
        stood,
        acknowledged,
        summary,
    )


def _event_record(entry: LoggedAlert) -> Record:
    return entry.message | {"recorded": format_time(entry.recorded), "published": sent(entry)}


def _event_line(entry: LoggedAlert, timezone: str | None) -> Sequence[str]:
    message = entry.message
    text = message["note"] or message["summary"].removeprefix(f"{message['asset']}: ")
    facts = (message[key] or "-" for key in ("id", "asset", "kind", "event", "severity", "by"))
    return local_time(entry.time, timezone), *facts, _marked(text, sent(entry), message["historical"])


def _marked(text: str, published: bool, historical: bool) -> str:
    return f"{text}{'' if published else ' [not published]'}{' [historical]' if historical else ''}"


def _action_record(request: Record) -> Record:
    until = request["duration"] and format_time(request["time"] + request["duration"])
    record = request | {"time": format_time(request["time"]), "until": until}
    return {column: record[column] for column in ACTIONS.columns}


def _action_line(request: Record, timezone: str | None) -> Sequence[str]:
    target = request["alert"] or request["kind"] or "all"
    until = local_time(request["time"] + request["duration"], timezone) if request["duration"] else "-"
    who = request["by"], request["action"], request["asset"]
    return local_time(request["time"], timezone), *who, target, until, request["reason"] or "-"


def _notice_line(notice: Record, timezone: str | None) -> Sequence[str]:
    return local_time(parse_time(notice["time"]), timezone), notice["kind"], notice["event"], notice["summary"]


ALERTS: Sheet[Life] = Sheet(
    (
        *("id", "asset", "kind", "severity", "raised", "cleared", "acknowledged", "acknowledged_by"),
        *("published", "historical", "summary"),
    ),
    _alert_record,
    ("raised", "id", "asset", "kind", "severity", "stood", "acknowledged", "summary"),
    _alert_line,
)
EVENTS: Sheet[LoggedAlert] = Sheet(
    (
        *("time", "recorded", "id", "seq", "asset", "kind", "event", "severity", "since", "score", "threshold"),
        *("model", "by", "note", "shelved_until", "published", "historical", "summary"),
    ),
    _event_record,
    ("time", "id", "asset", "kind", "event", "severity", "by", "note or summary"),
    _event_line,
)
ACTIONS: Sheet[Record] = Sheet(
    ("time", "by", "action", "asset", "alert", "kind", "until", "reason"),
    _action_record,
    ("time", "by", "action", "asset", "alerts", "until", "reason"),
    _action_line,
)
NOTICES: Sheet[Record] = Sheet(
    ("time", "id", "kind", "event", "since", "summary"), dict, ("time", "kind", "event", "summary"), _notice_line
)
SHEETS: dict[str, Sheet[Any]] = {"alerts": ALERTS, "events": EVENTS, "actions": ACTIONS, "notices": NOTICES}
