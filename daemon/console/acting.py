"""What the buttons do. Each calls the code of its verb, and is logged under the account's name."""

from __future__ import annotations

import importlib
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Literal

import msgspec
from flask import Blueprint, current_app, flash, g, redirect, request
from werkzeug import Response

from daemon.console.access import next_page
from daemon.observe.view import AssetView
from daemon.store.reader import read_status
from daemon.store.requests import Request, Text, submit
from forefault.errors import ForefaultError, SettingsError
from forefault.history import History, Outcome
from forefault.history.outcomes import verdicts
from forefault.labels import Kind, Labels
from forefault.settings import Settings
from forefault.times import Duration, now, parse_time
from lstm_model.refresh import labelling
from lstm_model.refresh.trainer import Trainer
from lstm_model.verbs.models import make_current, roll_back

log = logging.getLogger(__name__)
acting = Blueprint("acting", __name__)

# The verdicts that suit each kind of alert. A fault of the machine must be found again by every later model.
SUITED: dict[str, tuple[Kind, ...]] = {
    **dict.fromkeys(("anomaly", "forecast"), ("faulty", "normal", "instrument", "repaired")),
    "sensor": ("instrument",),
    "no_data": (),
}
_AFTER_OVERHAUL = "The old model keeps watch until a new baseline is learned, and normal labels wait for that."
_PATIENCE = 3.0  # Seconds, for the daemon's answer.
_LATEST = 7_258_118_400_000  # The year 2200.


class Effects:
    """Brings models up to date with labels, one asset at a time and off the page's request."""

    def __init__(self, settings: Settings) -> None:
        self._worker, self._jobs = ThreadPoolExecutor(1), dict[str, Future[Outcome | None]]()
        # Whatever needs a model waits for this: torch must not be imported by two threads at once.
        self.loaded = self._worker.submit(importlib.import_module, "lstm_model.refresh.job")
        with suppress(ForefaultError, OSError):  # A restart may have cut a verdict short.
            for asset in read_status(settings.state_path, now()).assets:
                if asset.alerts and Labels(settings.state_path).of(asset.name):
                    self.start(settings, asset.name)

    def start(self, settings: Settings, asset: str) -> None:
        self._jobs[asset] = self._worker.submit(labelling.take_effect, settings, asset)

    def of(self, settings: Settings, asset: AssetView) -> tuple[Literal["done", "soon", "held"], str]:
        """How far the asset's labels have come, and the removal of any."""
        if (job := self._jobs.get(asset.name)) and not job.done():
            return "soon", "Taking effect…"
        try:
            situation = Trainer(settings).situation(asset.name)
            outcomes = verdicts(settings.state_path, asset.name)
        except ForefaultError as error:
            return "held", str(error)
        if (current := situation.current) is None:
            return "done", "In effect."
        if situation.starts_over:
            return "held", f"The overhaul is noted. {_AFTER_OVERHAUL}"
        if situation.vouched.keys() != current.labels.keys():
            reasons = [outcome.reason for outcome in outcomes[-1:] if outcome.inputs == situation.inputs]
            why = (job and job.exception()) or next(iter(reasons), "The next refresh takes it in.")
            return "held", f"The last change of a label is not in effect yet. {why}"
        if asset.model != current.version and current.origin == "label":
            return "soon", f"Model {current.version} is ready, and waits for the daemon."
        if current.origin != "label":
            return "done", "In effect."
        did = [one.reason for one in outcomes if (one.version, one.result) == (current.version, "promoted")]
        return "done", " ".join([f"In effect: model {current.version} runs.", *did])

    def hindrance(self, settings: Settings, asset: str) -> str | None:
        """Why a normal label would not take effect at once."""
        with suppress(ForefaultError):  # `of` reports it.
            situation = Trainer(settings).situation(asset)
            if situation.current and situation.starts_over:
                return _AFTER_OVERHAUL
            if situation.hindrance:
                return f"{situation.hindrance}, so it waits until its version is promoted on the asset's page."
        return None


def effects() -> Effects:
    return current_app.extensions["effects"]


def time_field(text: str | None) -> int | None:
    try:
        moment = parse_time(text, g.zone) if text else None
    except ValueError as error:
        raise SettingsError(f"{error}.") from None
    if moment is not None and not 0 <= moment < _LATEST:
        raise SettingsError(f"{text} is not between 1970 and 2200.")
    return moment


class _Form(msgspec.Struct):
    asset: Text
    alert: Text | None = None
    note: Text = ""
    kind: Kind | None = None
    duration: Text = ""
    start: Text = ""
    end: Text = ""
    number: int = 0
    version: Text | None = None


@acting.post("/act/<any(ack, shelve, unshelve, label, unlabel, rollback, promote):action>")
def act(action: str) -> Response:
    try:
        form = msgspec.convert(request.form.to_dict(), _Form, strict=False)
        g.zone = g.settings.for_asset(form.asset).timezone
        flash(_carry_out(action, form, g.settings), "good")
    except (ForefaultError, OSError, ValueError) as error:
        flash(str(error)[:1000], "critical")
    return redirect(next_page(), 303)


def _carry_out(action: str, form: _Form, settings: Settings) -> str:
    asset, labels = form.asset, Labels(settings.state_path)
    if action in ("ack", "shelve", "unshelve"):
        duration = int(Duration.parse(form.duration)) if action == "shelve" else None
        return _ask(action, form, reason=form.note.strip() or None, duration=duration)
    if action in ("rollback", "promote"):
        done = (roll_back if action == "rollback" else make_current)(settings, asset, form.version)
    elif action == "unlabel":
        done = f"{asset}: removed {labelling.describe(labels.remove(asset, form.number), settings)}."
    else:
        done = f"{asset}: {_add_label(form, settings)}."
    with suppress(ForefaultError):  # It is done, even where no daemon has run to log it.
        _ask(action, form, reason=f"{done.removeprefix(f'{asset}: ')} {form.note}".strip()[:1000])
        if action == "label" and form.alert:
            _ask("ack", form)  # Whoever gives a verdict has seen the alert.
    if action in ("label", "unlabel"):
        effects().start(settings, asset)
    return "Your verdict is stored. You can undo it on this page." if action == "label" and form.alert else done


def _add_label(form: _Form, settings: Settings) -> str:
    if form.kind is None or not (form.alert or form.start):
        raise SettingsError("Say what it was, and from when.")
    start, end = time_field(form.start), None if form.kind == "overhaul" else time_field(form.end)
    if form.kind == "overhaul":  # The machine was back in order when the period ended.
        start = time_field(form.end) or start
    label = labelling.draft(settings, form.asset, form.kind, form.alert, start, end, form.note.strip(), _who())
    for alert in History(settings.state_path).alerts(form.asset):
        if alert.id == label.alert and label.kind not in SUITED[alert.kind]:
            raise SettingsError(f"A {alert.kind} alert cannot be called {label.kind}.")
    labels = Labels(settings.state_path)
    earlier = [one for one in labels.of(form.asset) if label.alert and one.alert == label.alert]
    if earlier and earlier[-1].kind == label.kind:
        raise ForefaultError(f"{earlier[-1].by} has given this verdict already.")
    # An alert keeps one verdict, so that undoing this one brings back no earlier one.
    removed = [f"removed {labelling.describe(labels.remove(form.asset, one.number), settings)}" for one in earlier]
    return ", and ".join([*removed, f"added {labelling.describe(labels.add(form.asset, label), settings)}"])


def _ask(action: Any, form: _Form, **fields: Any) -> str:
    log.info("%s: %s on %s %s", g.account.name, action, form.asset, fields.get("reason") or form.alert or "")
    answer = submit(g.settings.state_path, Request(action, form.asset, _who(), now(), form.alert, **fields), _PATIENCE)
    if answer and not answer.done:
        raise ForefaultError(answer.text)
    return answer.text if answer else "The daemon is stopped or busy. This is stored, and waits for it."


def _who() -> str:
    return f"{g.account.name} (console)"
