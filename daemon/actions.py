"""What an operator's request does to an asset, and how a command over MQTT becomes a request."""

from __future__ import annotations

from typing import Literal

import msgspec

from daemon.assets import Asset
from daemon.store.requests import LARGEST_REQUEST, Answer, Request, Text
from forefault.pipeline.messages import Action, Kind, encode
from forefault.pipeline.monitor import Monitor, Output
from forefault.times import DAY, SECOND, Duration, format_time

LONGEST_SHELF = 366 * DAY
_DONE = {"ack": "acknowledged", "shelve": "shelved", "unshelve": "unshelved", "retire": "retired"}


class _Command(msgspec.Struct, forbid_unknown_fields=True):
    action: Literal["ack", "shelve", "unshelve"]
    by: Text
    alert: Text | None = None
    kind: Kind | None = None
    reason: Text | None = None
    duration: Text | None = msgspec.field(default=None, name="for")


def read_command(asset: str, payload: bytes, arrival: int) -> Request:
    """Raises ValueError with the reason."""
    if len(payload) > LARGEST_REQUEST:
        raise ValueError(f"over {LARGEST_REQUEST} bytes")
    try:
        command = msgspec.json.decode(payload, type=_Command)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    duration = int(Duration.parse(command.duration)) if command.duration else None
    by = f"{command.by} (over MQTT)"
    return Request(command.action, asset, by, arrival, command.alert, command.kind, command.reason, duration)


def carry_out(request: Request, asset: Asset) -> tuple[Answer, Output | None]:
    monitor = asset.monitor
    if request.action in ("label", "unlabel", "rollback", "promote"):
        return Answer(True, f"{asset.name}: logged."), None
    if request.action == "retire":
        output = asset.guarded(monitor.retire, request.time)
        return _done(request, output), output
    if refusal := _refusal(request, monitor):
        return Answer(False, refusal), None
    before = monitor.snapshot()
    action = Action(
        request.action, request.time, request.by, request.alert, request.reason, _end(request), request.kind
    )
    output = asset.guarded(monitor.act, action)
    if request.action == "shelve" or before != monitor.snapshot():
        return _done(request, output), output
    lacking = "no alert to acknowledge" if request.action == "ack" else "no such shelf"
    return Answer(False, f"{asset.name} has {lacking}."), output


def _refusal(request: Request, monitor: Monitor) -> str | None:
    if request.action == "shelve" and not (request.reason and 0 < (request.duration or 0) <= LONGEST_SHELF):
        return "A shelf needs a reason, and an end within a year."
    if request.alert and all(alert.id != request.alert for alert in monitor.open_alerts):
        return f"{request.asset} has no open alert {request.alert}."
    return None


def _end(request: Request) -> int | None:
    return request.time + request.duration if request.action == "shelve" and request.duration else None


def _done(request: Request, output: Output | None) -> Answer:
    done = _DONE[request.action]
    alerts = [alert for alert in (output.alerts if output else ()) if alert.event == done or done == "retired"]
    if request.alert or request.action == "ack":
        done += "".join(f"{',' if n else ''} {alert.kind} alert {alert.id}" for n, alert in enumerate(alerts))
    elif request.kind:
        done += f" {request.kind} alerts"
    if end := _end(request):
        done += f" until {format_time(end - end % SECOND)}"
    messages = [msgspec.json.decode(encode(alert)) for alert in alerts]
    return Answer(True, f"{request.asset}: {request.by} {done}{'' if ' ' in done else ' it'}.", messages)
