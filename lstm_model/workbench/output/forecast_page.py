"""The page of a forecast: each sensor's next rows, and how such forecasts have fared."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from forefault.display import local_time
from forefault.times import format_duration, parse_time
from lstm_model.reports import charts
from lstm_model.reports.charts import Chart
from lstm_model.reports.page import Fact, Section, Table, write_page
from lstm_model.workbench.accuracy import StepAccuracy
from lstm_model.workbench.forecasting import Forecast, ForecastPoint
from lstm_model.workbench.output import text
from lstm_model.workbench.output.parts import MOST_SENSORS, cautions, sensor_title, time_axis
from lstm_model.workbench.subject import Subject


def write_forecast_page(path: Path, subject: Subject, result: Forecast) -> None:
    points: dict[str, list[ForecastPoint]] = defaultdict(list)
    for point in result.forecast:
        points[point.sensor].append(point)
    steps: dict[str, list[StepAccuracy]] = defaultdict(list)
    for step in result.by_horizon:
        steps[step.sensor].append(step)
    shown = list(points)[:MOST_SENSORS]
    more = [f"These are {len(shown)} of {len(points)} sensors. The CSV file has all."] * (len(shown) < len(points))
    judged = (
        f"From {result.forecasts_judged:,} forecasts made earlier in this recording, each from its own past alone. "
        "Persistence is the guess that the last row repeats."
    )
    sections = [
        *cautions(result.cautions),
        Section("Forecast", [*more, *(_ahead(subject, points[name], result) for name in shown)], min(len(shown), 2)),
        Section("Error by horizon", [judged, *(_errors(subject, steps[name]) for name in shown)], min(len(shown), 3)),
        Section("How often the intervals held", [Table(*text.horizon_table(result))]),
    ]
    zone = subject.settings.timezone
    subtitle = f"Forecast from {local_time(parse_time(result.made_at), zone)} · model {result.model}"
    write_page(path, result.asset, sections, subtitle=subtitle, facts=_facts(subject, result), timezone=zone)


def _facts(subject: Subject, result: Forecast) -> list[Fact]:
    facts = [Fact("Horizon", format_duration(len(subject.model.spread) * subject.model.layout.period))]
    if moving := [one for one in result.sensors if one.persistence_rmse > 0]:
        better, held = sum(one.rmse < one.persistence_rmse for one in moving), np.mean([one.coverage for one in moving])
        facts += [
            Fact("Sensors that beat persistence", f"{better} of {len(moving)}"),
            Fact(f"{100 * result.level:g}% intervals held", f"{held:.0%}", "warning" * bool(held < result.level - 0.1)),
        ]
    return facts


def _ahead(subject: Subject, points: Sequence[ForecastPoint], result: Forecast) -> Chart:
    layout, name, end = subject.model.layout, points[0].sensor, subject.ends[-1] + 1
    past = subject.rows.times[:end] > parse_time(result.made_at) - max(layout.window, 3 * len(points) * layout.period)
    values = subject.rows.values[:end, layout.names.index(name)]
    times = np.array([parse_time(point.time) for point in points])
    middle, low, high = np.array([(point.forecast, point.low, point.high) for point in points]).T
    edge = {"type": "scatter", "mode": "lines", "x": times, "line": {"width": 0}}
    traces = [
        edge | {"y": high, "name": "high", "showlegend": False, "fill": "none"},
        edge | {"y": low, "name": f"{100 * result.level:g}% interval", "fill": "tonexty", "fillcolor": "#fde3c4"},
        charts.line("observed", subject.rows.times[:end][past], values[past]),
        charts.line("forecast", times, middle, charts.ORANGE, width=2) | {"mode": "lines+markers"},
    ]
    return Chart(sensor_title(subject, name), traces, {}, 240, timeline=True, gap=2 * layout.period)


def _errors(subject: Subject, steps: Sequence[StepAccuracy]) -> Chart:
    ahead, axis = time_axis(np.array([step.ahead_seconds * 1000 for step in steps]), "ahead")
    dots = {"mode": "lines+markers"}
    traces = [
        charts.line("model", ahead, [step.rmse for step in steps], charts.ORANGE) | dots,
        charts.line("persistence", ahead, [step.persistence_rmse for step in steps], charts.GREY) | dots,
    ]
    layout = {"xaxis": axis, "yaxis": {"title": {"text": "RMSE"}, "rangemode": "tozero"}}
    return Chart(sensor_title(subject, steps[0].sensor), traces, layout, 220)
