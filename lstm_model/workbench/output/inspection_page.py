"""The page of an inspection: findings first, then errors, training and the inside of the network."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from forefault.times import format_duration
from lstm_model.record import TrainingRecord
from lstm_model.reports import charts
from lstm_model.reports.charts import Chart, Trace
from lstm_model.reports.page import Fact, Section, Table, write_page
from lstm_model.workbench.accuracy import Hindcast, evenly
from lstm_model.workbench.inspection import Inspection, Summary
from lstm_model.workbench.output import text
from lstm_model.workbench.output.inside_charts import inside_sections
from lstm_model.workbench.output.parts import MOST_SENSORS, axis, cautions, histogram, sensor_title

_DRAWN_VALUES = 30_000  # Of each of observed and predicted, in all charts together.
_SHOWN_THRESHOLDS = 4


def write_inspection_page(path: Path, summary: Summary, inspection: Inspection | None) -> None:
    """Without an `inspection`, as after a training that diverged, it shows the findings and curves alone."""
    sections = [*cautions(summary.cautions), _findings(summary)]
    if summary.training and summary.training.epochs:
        sections.append(_training(summary.training))
    if inspection:
        sections += [_errors(inspection), _predictions(inspection), *inside_sections(inspection)]
    subtitle = f"Inspection · model {summary.model or 'not made'} · {summary.architecture}"
    zone = inspection.subject.settings.timezone if inspection else None
    write_page(path, summary.asset, sections, subtitle=subtitle, facts=_facts(summary), timezone=zone)


def _facts(summary: Summary) -> list[Fact]:
    facts = [Fact("Findings", str(len(summary.findings)), "warning" if summary.findings else "good")]
    if record := summary.training:
        facts.append(Fact("Epochs", str(len(record.epochs))))
        if summary.model and record.untrained_loss:
            gain = 1 - record.best_loss / record.untrained_loss
            facts.append(Fact("Gain over the linear path", f"{gain:.0%}"))
    if summary.memory:
        facts.append(Fact("Memory", format_duration(summary.memory.seconds * 1000)))
    if summary.scores:
        facts.append(Fact("Anomaly alerts", f"{summary.scores.alerts:,}"))
    return facts


def _findings(summary: Summary) -> Section:
    if not summary.findings:
        return Section("Findings", [text.NO_FINDINGS])
    return Section("Findings", [Table(("What", "What to try"), [(one.what, one.advice) for one in summary.findings])])


def _training(record: TrainingRecord) -> Section:
    def curve(name: str, field: str, colour: str) -> Trace:
        values = [getattr(epoch, field) for epoch in record.epochs]
        dots = {"mode": "lines+markers", "marker": {"size": 4}}
        return charts.line(name, [epoch.number for epoch in record.epochs], values, colour) | dots

    plain = {"xaxis": axis("epoch", dtick=max(len(record.epochs) // 6, 1)), "yaxis": {"rangemode": "tozero"}}
    marks = [charts.level(record.untrained_loss, "linear path alone", charts.GREY)]
    if record.best_epoch:
        marks.append(charts.mark(record.best_epoch, "kept", charts.GREEN))
    losses = [curve("training", "loss", charts.BLUE), curve("held out", "held_out_loss", charts.ORANGE)]
    norms = [curve("mean", "gradient_norm", charts.BLUE), curve("largest", "largest_gradient_norm", charts.RED)]
    parts = [
        Chart("Loss", losses, plain | {"shapes": marks, "yaxis": {}}),
        Chart("Learning rate", [curve("rate", "learning_rate", charts.BLUE)], plain),
        Chart("Gradient norm", norms, plain),
    ]
    return Section("Training", parts, columns=3)


def _errors(inspection: Inspection) -> Section:
    subject, scores = inspection.subject, inspection.summary.scores
    horizon = format_duration(len(subject.model.spread) * subject.model.layout.period)
    trained = "trained on" if subject.in_sample else "did not train on"
    parts: list[str | Table | Chart] = [
        f"Forecasts up to {horizon} ahead, on data that the model {trained}, in each sensor's own units. "
        "Bias is predicted less observed. "
        "The range ratio is the predicted range over the observed one.",
        Table(*text.error_table(inspection.summary.sensors)),
    ]
    if scores and scores.decisions:
        low = min(float(inspection.scores.min()), 0)
        high = float(np.clip(inspection.scores.max(), 1.2 * scores.threshold, _SHOWN_THRESHOLDS * scores.threshold))
        layout = {
            "xaxis": axis("error as a score, in σ; the last bar includes all beyond it"),
            "yaxis": {"tickformat": ".0%"},
            "bargap": 0.05,
            "shapes": [charts.mark(scores.threshold, f"threshold {scores.threshold:g}σ", charts.RED)],
        }
        title = f"{scores.share_over_threshold:.1%} of {scores.decisions:,} windows are over the threshold"
        parts.append(Chart(title, [histogram("windows", inspection.scores, low, high, charts.BLUE, 60)], layout))
    return Section("Errors", parts)


def _predictions(inspection: Inspection) -> Section:
    subject, model = inspection.subject, inspection.subject.model
    names, ahead = model.layout.names[:MOST_SENSORS], len(model.spread) * model.layout.period
    past = Hindcast(model, subject.rows, evenly(subject.ends, _DRAWN_VALUES // len(names)))
    times = past.times + ahead
    gap = 4 * int(np.median(np.diff(times))) if len(times) > 1 else None
    words, shapes = f"Each prediction was made {format_duration(ahead)} before the row that it is for.", []
    if model.period_trained[0] < past.times[-1] and past.times[0] < model.period_trained[1]:
        words += " Shaded: the period that the model trained on."
        shapes.append(charts.band(*model.period_trained, charts.GREY))
    parts: list[str | Chart] = [words]
    for column, name in enumerate(names):
        observed = past.observed[:, -1, column]
        predicted = np.where(np.isnan(observed), np.nan, past.predicted[:, -1, column])
        traces = [
            charts.line("observed", times, observed),
            charts.line("predicted", times, predicted, charts.ORANGE, width=1.1),
        ]
        parts.append(Chart(sensor_title(subject, name), traces, {"shapes": shapes}, 190, timeline=True, gap=gap))
    return Section("Predicted against observed", parts, columns=min(len(names), 2))
