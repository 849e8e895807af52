"""Results for a terminal, a script or a spreadsheet. The pages show the same tables."""

from __future__ import annotations

import csv
import math
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from forefault.display import heading, table
from forefault.names import printable, spreadsheet_cell
from forefault.times import format_duration

if TYPE_CHECKING:
    from lstm_model.workbench.accuracy import SensorAccuracy
    from lstm_model.workbench.activations import LayerSummary, Memory
    from lstm_model.workbench.forecasting import Forecast
    from lstm_model.workbench.inspection import Summary

Table = tuple[Sequence[str], list[list[str]]]
"""Titles, and lines."""

NO_FINDINGS = "None: training and forecasts look sound."
_STEPS_SHOWN = 5


def as_json(result: msgspec.Struct) -> str:
    """A figure that is not defined becomes null."""
    return msgspec.json.encode(result).decode()


def write_csv(path: Path, titles: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(titles)
        writer.writerows(map(_cell, line) for line in lines)


def write_records(path: Path, records: Sequence[msgspec.Struct]) -> None:
    write_csv(path, records[0].__struct_fields__ if records else (), map(msgspec.structs.astuple, records))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9g}" if math.isfinite(value) else None
    return spreadsheet_cell(value) if isinstance(value, str) else value


def figure(value: float, digits: int = 3) -> str:
    """To `digits` significant digits, but with every digit before the point."""
    if not math.isfinite(value):
        return "-"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def percent(share: float) -> str:
    return f"{share:.0%}" if math.isfinite(share) else "-"


def forecast_table(result: Forecast) -> Table:
    shown, lines = _some_steps(result), []
    for point in result.forecast:
        if point.step == 1:
            # As many decimals as it takes to show the sensor's first interval to two digits.
            width = point.high - point.low
            decimals = min(max(1 - math.floor(math.log10(width)), 0), 9) if width > 0 else 3
        if point.step in shown:
            value, low, high = (f"{number:.{decimals}f}" for number in (point.forecast, point.low, point.high))
            lines.append([point.sensor, point.time, value, f"{low} to {high}", point.unit or ""])
    return ("Sensor", "Time", "Forecast", f"{_level(result)} interval", "Unit"), lines


def horizon_table(result: Forecast) -> Table:
    shown = _some_steps(result)
    lines = [
        [
            one.sensor,
            format_duration(one.ahead_seconds * 1000),
            figure(one.rmse),
            figure(one.persistence_rmse),
            percent(one.coverage),
        ]
        for one in result.by_horizon
        if one.step in shown
    ]
    return ("Sensor", "Ahead", "RMSE", "Persistence RMSE", f"{_level(result)} interval held"), lines


def _level(result: Forecast) -> str:
    return f"{100 * result.level:g}%"


def _some_steps(result: Forecast) -> set[int]:
    return set(np.linspace(1, max(one.step for one in result.by_horizon), _STEPS_SHOWN).round().astype(int).tolist())


def forecast_text(result: Forecast) -> str:
    return "\n".join(
        [
            printable(f"{result.asset}, model {result.model}: forecast from {result.made_at}"),
            table(*forecast_table(result)),
            heading(f"Error by horizon, over {result.forecasts_judged:,} earlier forecasts"),
            table(*horizon_table(result)),
        ]
    )


def error_table(sensors: Sequence[SensorAccuracy]) -> Table:
    titles = ("Sensor", "Unit", "MSE", "MAE", "RMSE", "Persistence RMSE", "Bias", "Scaled bias", "Range ratio")
    return titles, [
        [
            one.sensor,
            one.unit or "",
            *map(figure, (one.mse, one.mae, one.rmse, one.persistence_rmse)),
            *(figure(value, 2) for value in (one.bias, one.scaled_bias, one.range_ratio)),
        ]
        for one in sensors
    ]


def gate_table(layers: Sequence[LayerSummary]) -> Table:
    lines = []
    for layer in layers:
        for name, gate in layer.gates.items():
            lines.append([layer.name, name, f"{gate.mean:.2f}", f"{gate.std:.2f}", percent(gate.saturated_units)])
        lines.append([layer.name, "cell state", f"{layer.cell_mean:.2f}", f"{layer.cell_std:.2f}", "-"])
    return ("Layer", "Gate", "Mean", "Std", "Saturated units"), lines


def memory_sentence(memory: Memory) -> str:
    return (
        f"The network remembers for about {format_duration(memory.seconds * 1000)}: the newest {memory.rows} of the "
        f"{memory.window_rows} rows that it reads hold nine tenths of the influence on its output."
    )


def inspection_text(summary: Summary) -> str:
    parts = [printable(f"{summary.asset}, model {summary.model or 'not made'} ({summary.architecture})")]
    if summary.sensors:
        parts += [heading("Forecast errors"), table(*error_table(summary.sensors))]
    if summary.layers:
        parts += [heading("Gates"), table(*gate_table(summary.layers))]
    if summary.memory:
        parts += [heading("Memory"), textwrap.fill(memory_sentence(summary.memory), 100)]
    bullet = textwrap.TextWrapper(100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
    findings = [bullet.fill(printable(str(finding))) for finding in summary.findings]
    return "\n".join([*parts, heading("Findings"), *(findings or [NO_FINDINGS])])
