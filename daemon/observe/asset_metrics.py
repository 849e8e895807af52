"""The series of each asset and sensor, in Prometheus's text format.

A plant of 2,000 assets has 80,000 of them. prometheus-client takes six times as long over those, which at a scrape
every 15 seconds is more than all the daemon's other work, so these lines are written directly.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from daemon.observe.view import AssetView, OpenAlert, View
from forefault.history.outcomes import Outcome
from forefault.times import SECOND

# Name, after `forefault_`: help text. A name that ends in `_total` is a counter, and the rest are gauges.
FAMILIES = {
    "asset_state": "1 for the state that the asset is in.",
    "score": "The latest score, in sigma. Absent when it is stale.",
    "threshold": "The score at which an anomaly alert is raised.",
    "alerts_open": "Alerts that stand, by kind, severity and handling.",
    "alert_info": "1 for each alert that stands, with the sensor that it names first, its sentence and its link.",
    "unfamiliar": "1 while the asset runs in conditions that training did not cover.",
    "data_age_seconds": "Time since the asset's last reading arrived.",
    "routine_silence": "1 while the asset is silent, and that is routine for it.",
    "clock_skew_seconds": "How far the asset's clock is ahead of the daemon's.",
    "running_seconds_total": "Time that the asset has run and should have been scored.",
    "scored_seconds_total": "Running time that was scored.",
    "scored_ratio": "Share of all running time that was scored.",
    "learning_left_seconds": "Data still to record before the first model.",
    "model_info": "1 for the model version in use.",
    "model_verdict": "1 for the verdict on the model in use: fit, dull or thin.",
    "model_age_seconds": "Time since the model version in use was made.",
    "model_refused": "1 while the version that should be current cannot be used.",
    "refresh_outcome": "1 for the result of the asset's last refresh.",
    "sensor_observed": "The sensor's value at the latest decision.",
    "sensor_expected": "The value that the model expected.",
    "sensor_error_share": "The sensor's share of the error, from 0 to 1.",
}

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def render_assets(view: View, outcomes: Mapping[str, Outcome], now: int) -> bytes:
    """Nothing is kept between calls, so a series lasts exactly as long as its asset, sensor or alert."""
    lines = _Lines()
    for asset in view.assets.values():
        labels = f'asset="{asset.name.translate(_ESCAPES)}"'
        _add_condition(lines, labels, asset)
        for alert in asset.alerts:
            sensor = alert.sensors[0].translate(_ESCAPES) if alert.sensors else ""
            about = f'id="{alert.id}",kind="{alert.kind}",sensor="{sensor}",link="{view.console}/alerts/{alert.id}"'
            lines.add("alert_info", f'{labels},{about},summary="{alert.summary.translate(_ESCAPES)}"', 1)
        lines.add_duration("data_age_seconds", labels, _age(view.heard.get(asset.name) or asset.last_heard, now))
        _add_model(lines, labels, asset, outcomes.get(asset.name), now)
        _add_sensors(lines, labels, asset)
    return lines.text().encode(errors="replace")


class _Lines:
    def __init__(self) -> None:
        self._families: dict[str, list[str]] = {name: [] for name in FAMILIES}

    def add(self, name: str, labels: str, value: float | None) -> None:
        if value is not None and value == value:  # Unknown is absent: never zero, and never NaN.
            self._families[name].append(f"forefault_{name}{{{labels}}} {value}\n")

    def add_duration(self, name: str, labels: str, milliseconds: int | None) -> None:
        self.add(name, labels, None if milliseconds is None else milliseconds / SECOND)

    def text(self) -> str:
        parts = []
        for name, samples in self._families.items():
            if samples:
                kind = "counter" if name.endswith("_total") else "gauge"
                parts += [f"# HELP forefault_{name} {FAMILIES[name]}\n# TYPE forefault_{name} {kind}\n", *samples]
        return "".join(parts)


def _age(moment: int | None, now: int) -> int | None:
    return None if moment is None else max(now - moment, 0)


def _handling(alert: OpenAlert, asset: AssetView) -> str:
    if asset.shadow:
        return "shadow"
    if alert.shelved:
        return "shelved"
    return "acknowledged" if alert.acknowledged else "unacknowledged"


def _add_condition(lines: _Lines, labels: str, asset: AssetView) -> None:
    lines.add("asset_state", f'{labels},state="{asset.state}"', 1)
    lines.add("score", labels, asset.score)
    lines.add("threshold", labels, asset.threshold)
    groups = [
        f'{labels},handling="{_handling(alert, asset)}",kind="{alert.kind}",severity="{alert.severity}"'
        for alert in asset.alerts
    ]
    for group, count in Counter(groups).items():
        lines.add("alerts_open", group, count)
    lines.add("unfamiliar", labels, 1 if asset.unfamiliar else None)
    lines.add("routine_silence", labels, 1 if asset.routine_silence else None)
    lines.add_duration("clock_skew_seconds", labels, asset.skew)
    lines.add_duration("running_seconds_total", labels, asset.running_time)
    lines.add_duration("scored_seconds_total", labels, asset.scored_time)
    lines.add("scored_ratio", labels, asset.scored_time / asset.running_time if asset.running_time else None)


def _add_model(lines: _Lines, labels: str, asset: AssetView, outcome: Outcome | None, now: int) -> None:
    lines.add_duration("learning_left_seconds", labels, asset.learning_left)
    if asset.model is not None:
        lines.add("model_info", f'{labels},version="{asset.model.translate(_ESCAPES)}"', 1)
    lines.add("model_verdict", f'{labels},verdict="{asset.verdict}"', 1 if asset.verdict else None)
    lines.add_duration("model_age_seconds", labels, _age(asset.model_created, now))
    lines.add("model_refused", labels, 1 if asset.model_refused else None)
    if outcome is not None:
        lines.add("refresh_outcome", f'{labels},result="{outcome.result}"', 1)


def _add_sensors(lines: _Lines, asset_labels: str, asset: AssetView) -> None:
    for sensor in asset.sensors:
        labels = f'{asset_labels},sensor="{sensor.name.translate(_ESCAPES)}"'
        lines.add("sensor_error_share", labels, sensor.share)
        if sensor.unit:
            labels = f'{labels},unit="{sensor.unit.translate(_ESCAPES)}"'
        lines.add("sensor_observed", labels, sensor.observed)
        lines.add("sensor_expected", labels, sensor.expected)
