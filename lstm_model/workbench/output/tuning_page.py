"""The files of a search: the winning settings, every trial, and a page."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from lstm_model.reports import charts
from lstm_model.reports.charts import Chart
from lstm_model.reports.page import Fact, Section, Table, write_page
from lstm_model.workbench.output.parts import axis
from lstm_model.workbench.output.text import write_csv
from lstm_model.workbench.tuning.result import TuningResult

_MOST_ROWS = 300


def write_tuning_files(folder: Path, result: TuningResult) -> None:
    keys = [f"{section}.{name}" for section, values in result.settings.items() for name in values]
    titles = ["trial", *keys, "state", "error", "epochs", "cpu_seconds"]
    lines = [
        [number, *(one.choice[key] for key in keys), one.state, one.error, len(one.curve), round(one.cpu_seconds, 2)]
        for number, one in enumerate(result.trials, start=1)
    ]
    (folder / "tune.yaml").write_text(result.as_yaml() + "\n")
    write_csv(folder / "tune.csv", titles, lines)
    ranked = sorted(zip(result.trials, lines, strict=True), key=lambda pair: pair[0].error or math.inf)
    sections = [
        Section("Result", [" ".join(result.verdict), _progress(result)]),
        Section("Error by setting", [_by_value(result, key) for key in keys], columns=min(len(keys), 3)),
        Section("Trials, best first", [Table(titles, [line for _, line in ranked[:_MOST_ROWS]])]),
    ]
    facts = [Fact(name, str(value)) for values in result.settings.values() for name, value in values.items()]
    subject = result.assets[0] if len(result.assets) == 1 else f"{len(result.assets)} assets"
    write_page(folder / "tune.html", subject, sections, subtitle="The best settings found", facts=facts)


def _progress(result: TuningResult) -> Chart:
    numbers, errors = np.arange(len(result.trials)) + 1, np.array([trial.error for trial in result.trials], float)
    traces = [
        {"type": "scatter", "mode": "markers", "name": "trial", "x": numbers, "y": errors},
        charts.line("best so far", numbers, np.fmin.accumulate(errors), charts.GREEN, shape="hv"),
    ]
    shapes = [charts.level(result.present_error, "present settings", charts.GREY)] if result.present_error else []
    return Chart(
        "Error, as a share of how much the sensors vary",
        traces,
        {"xaxis": axis("trial", dtick=len(numbers) // 15 + 1), "shapes": shapes},
    )


def _by_value(result: TuningResult, key: str) -> Chart:
    points = [(trial.choice[key], trial.error) for trial in result.trials if trial.error]
    points.sort(key=lambda point: point[0] if isinstance(point[0], int | float) else math.inf)
    values, errors = [str(value) for value, _ in points], [error for _, error in points]
    trace = {"type": "scatter", "mode": "markers", "name": key, "x": values, "y": errors, "opacity": 0.7}
    return Chart(key, [trace], {"xaxis": {"type": "category"}}, 200)
