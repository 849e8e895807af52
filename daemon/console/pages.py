"""The pages that show things. Nothing here changes any."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, TypeVar, get_args
from urllib.parse import urlencode

import msgspec
from flask import Blueprint, Response, abort, g, get_template_attribute, render_template, request

from daemon.console import report, trends
from daemon.console.acting import SUITED, effects, time_field
from daemon.observe.view import AssetView, OpenAlert, SensorView
from daemon.operator import overview
from daemon.operator.log import Life, asset_clock, lives, verdict_of
from daemon.store.reader import read_alerts, read_status
from forefault.errors import ModelError, SettingsError
from forefault.labels import Kind, Labels
from forefault.pipeline.alerts.wording import listed
from forefault.times import DAY, MINUTE, Duration, Period, now, parse_time
from lstm_model.refresh import labelling, listing
from lstm_model.reports.page import chart_data
from lstm_model.versions import ModelStore

T = TypeVar("T")
pages = Blueprint("pages", __name__)

A_PAGE = 50


@pages.before_request
def look() -> None:
    g.now = now()
    g.status = read_status(g.settings.state_path, g.now)
    g.troubles = overview.troubles(g.status, g.settings.state_path, g.now)


@pages.context_processor
def helpers() -> dict[str, Any]:
    def here(**changes: object) -> str:
        """This page, with other arguments."""
        return f"{request.path}?{urlencode(request.args.to_dict() | changes)}".rstrip("?")

    def clock(asset: AssetView) -> int:
        return asset_clock(asset, g.now)

    return {"here": here, "VERDICTS": report.VERDICTS, "clock": clock, "caveats": _caveats}


@pages.get("/")
def inbox() -> str:
    assets: list[AssetView] = g.status.assets
    blind: dict[str, list[AssetView]] = defaultdict(list)  # By reason, so that one outage is one entry.
    for asset in assets:
        if asset.state in ("no_data", "model_error") and not asset.routine_silence:
            blind[asset.reason].append(asset)

    def urgency(pair: tuple[AssetView, OpenAlert]) -> tuple[bool, bool, bool, float, int]:
        asset, alert = pair
        return alert.shelved, alert.acknowledged, alert.severity != "critical", -(asset.score or 0), alert.since

    alerts = sorted(((asset, alert) for asset in assets for alert in asset.alerts), key=urgency)
    shown, labels = _page_of(alerts), Labels(g.settings.state_path)
    verdicts = {label.alert: label for name in {asset.name for asset, _ in shown} for label in labels.of(name)}
    return render_template(
        "inbox.html",
        blind=sorted(blind.items(), key=lambda entry: -len(entry[1])),
        alerts=shown,
        waiting=sum(not (alert.acknowledged or alert.shelved) for _, alert in alerts),
        verdicts=verdicts,
        states=Counter(asset.state for asset in assets),
        weakened=Counter(caveat for asset in assets for caveat in _caveats(asset)),
    )


@pages.get("/fleet")
def fleet() -> str:
    wanted, state, group = (request.args.get(key, "").strip() for key in ("q", "state", "group"))
    assets = [
        asset
        for asset in overview.chosen(g.status.assets, ())
        if (wanted.lower() in asset.name.lower() or fnmatchcase(asset.name.lower(), wanted.lower()))
        and (not group or group in g.settings.groups_of(asset.name))
    ]
    states = Counter(word for asset in assets for word in (asset.state, *_caveats(asset)))
    shown = _page_of([asset for asset in assets if state in ("", asset.state, *_caveats(asset))])
    return render_template("fleet.html", assets=shown, states=states)


@pages.get("/alerts/<id>")
def alert(id: str) -> str:
    life, settings = _life(id), g.settings
    asset = _asset(life.asset)
    log, labels = list(read_alerts(settings.state_path, asset=life.asset)), Labels(settings.state_path).of(life.asset)
    events = [(entry.time, entry.message) for entry in log if entry.message["id"] == id]
    told = [message for _, message in events if message["event"] in ("raised", "escalated")][-1]
    every = lives(log)
    earlier = [
        (one, verdict_of(one, labels))
        for one in reversed(every)
        if one.raised < life.raised and (set(one.sensors) & set(life.sensors) or one.sensors == life.sensors)
    ]
    verdict, shelf = verdict_of(life, labels), events[-1][1]["shelved_until"]
    standing = next((one for one in asset.alerts if one.id == id), None)
    joined = _joined(asset, standing, every)
    return render_template(
        "alert.html",
        life=life,
        asset=asset,
        open=standing,
        others=[one for one in asset.alerts if one.id != id],
        evidence=told["sensors"],
        joined=joined,
        growth=_growth(told["sensors"], asset) if standing and life.kind == "anomaly" else None,
        latest={sensor.name: sensor for sensor in asset.sensors},
        shelf=shelf and parse_time(shelf),
        events=events,
        earlier=earlier,
        verdict=verdict,
        effect=effects().of(settings, asset),
        choices=_consequences(life, [sensor.name for sensor in joined]),
    )


def _joined(asset: AssetView, alert: OpenAlert | None, every: Sequence[Life]) -> list[SensorView]:
    """A sensor that strays soon after another joins its alert with no message, and a verdict is about it too.

    Beside a second cause, the daemon's view does not say which one it joined.
    """
    if alert is None or [one for one in asset.alerts if one.kind == "anomaly"] != [alert]:
        return []
    # The view's sensors are as of then.
    decided = (asset.last_reading or 0) - 2 * g.settings.for_asset(asset.name).step
    named = {name for one in every if one.cleared is None or one.cleared >= decided for name in one.sensors}
    return [sensor for sensor in asset.sensors if sensor.share and sensor.name not in named]


def _growth(evidence: list[dict[str, Any]], asset: AssetView) -> tuple[SensorView, float, float] | None:
    """The first sensor with its deviation then and now, if that has doubled: wear grows, and a new normal does not."""
    sensor = next((one for one in asset.sensors if evidence and one.name == evidence[0]["name"]), None)
    if sensor is None or sensor.observed is None or sensor.expected is None:
        return None
    then = evidence[0]
    before = 0 if None in (then["observed"], then["expected"]) else then["observed"] - then["expected"]
    present = sensor.observed - sensor.expected
    return (sensor, before, present) if before and present / before >= 2 else None


def _consequences(life: Life, joined: Sequence[str]) -> dict[Kind, str]:
    """What each verdict would do to this alert."""
    own = g.settings.for_asset(life.asset)
    texts = {kind: labelling.consequence(kind, own) for kind in SUITED[life.kind]}
    if "normal" in texts:
        fate = "This alert ends." if life.kind == "anomaly" else "This alert stands while the limit is still ahead."
        names = listed([*life.sensors, *joined], 6)
        allows = f"From now on {names}, and any sensor that strayed along, may go this far with no anomaly alert."
        sentences = fate * (life.cleared is None), allows, "Be sure that it is not wear."
        texts["normal"] = " ".join(filter(None, (*sentences, effects().hindrance(g.settings, life.asset))))
    return texts


@pages.get("/asset")
def asset() -> str:
    asset, settings = _asset(request.args.get("name", "")), g.settings
    own, store = settings.for_asset(asset.name), ModelStore(settings.state_path)
    labels, model = Labels(settings.state_path).of(asset.name), None
    lineage = listing.gather(settings, [asset.name])[0] if store.versions(asset.name) else None
    if lineage and lineage.pointer.current:
        effects().loaded.result()
        with suppress(ModelError):  # The lineage names the damage.
            model = store.load(asset.name)
    alerts = lives(read_alerts(settings.state_path, asset=asset.name))
    return render_template(
        "asset.html",
        asset=asset,
        own=own,
        period=_period(DAY, (asset.last_reading or g.now) + MINUTE),
        model=model,
        roles={sensor.name: sensor.role_under(own) for sensor in model.layout.sensors} if model else {},
        latest={sensor.name: sensor for sensor in asset.sensors},
        lineage=lineage,
        labels=labels,
        effect=effects().of(settings, asset),
        choices={kind: labelling.consequence(kind, own) for kind in get_args(Kind)},
        alerts=[(life, verdict_of(life, labels)) for life in _page_of(alerts[::-1], 10)],
    )


@pages.get("/charts")
def charts() -> Response:
    """Asked for by a page once it shows, since this runs a model."""
    effects().loaded.result()
    if "alert" in request.args:
        life = _life(request.args["alert"])
        asset = _asset(life.asset)
        present = asset_clock(asset, g.now) if life.kind == "no_data" else asset.last_reading
        sections = trends.of_alert(g.settings, life, max(present or g.now, life.raised))
    else:
        asset = _asset(request.args.get("name", ""))
        sections = trends.of_period(g.settings, asset.name, _period(DAY, g.now), request.args.get("sensor"))
    render = get_template_attribute("parts.html", "sections")
    parts = [str(render(part)) for part in (sections[:1], sections[1:])]
    content = msgspec.json.encode({"parts": parts, "data": msgspec.Raw(chart_data(sections, g.zone))})
    return Response(content, mimetype="application/json")


@pages.get("/report")
def period_report() -> str:
    period = _period(g.now - report.last_month(g.now, g.zone), g.now)
    found = report.compile_report(g.settings, g.status, period, g.now)
    sections = report.sections(found, g.zone, linked=True)
    return render_template("report.html", period=period, facts=report.facts(found), sections=sections)


def _caveats(asset: AssetView) -> list[str]:
    """Why an asset that is watched may yet miss a fault."""
    applies = {
        "unfamiliar": asset.unfamiliar and asset.score is not None,
        f"{asset.verdict}_model": asset.verdict in ("thin", "dull"),
        "refused_model": asset.model and asset.model_refused,
    }
    return [word for word, holds in applies.items() if holds]


def _life(id: str) -> Life:
    found = lives(read_alerts(g.settings.state_path, ids=[id]))
    return found[0] if found else abort(404, "The log has no such alert. It may be older than the log is kept.")


def _asset(name: str) -> AssetView:
    """Times on the page are from here on in this asset's zone."""
    g.zone = g.settings.for_asset(name).timezone
    if found := next((asset for asset in g.status.assets if asset.name == name), None):
        return found
    if not any(read_alerts(g.settings.state_path, asset=name)):
        abort(404, "There is no such asset. The fleet lists them.")
    return AssetView(name, "no_data", "It was retired, and is no longer watched.", 0)


def _period(usual: int, present: int) -> Period:
    try:
        length = Duration.parse(request.args["last"]) if "last" in request.args else usual
    except ValueError as error:
        raise SettingsError(f"{error}.") from None
    end = time_field(request.args.get("end")) or present
    start = time_field(request.args.get("start")) or max(end - length, 0)
    if start >= end:
        raise SettingsError("The period must end after it begins. Go back and choose another.")
    return start, end


def _page_of(items: Sequence[T], size: int = A_PAGE) -> Sequence[T]:
    g.count, g.pages = len(items), max(-(-len(items) // size), 1)
    g.page = min(max(request.args.get("page", 1, int), 1), g.pages)
    return items[(g.page - 1) * size : g.page * size]
