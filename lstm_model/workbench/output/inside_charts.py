"""The sections of an inspection that show the inside of the network."""

from __future__ import annotations

from typing import Any

import numpy as np

from forefault.readings import Times
from lstm_model.reports import charts
from lstm_model.reports.charts import Chart
from lstm_model.reports.page import Section, Table
from lstm_model.workbench.activations import AroundAlert, Insides
from lstm_model.workbench.gates import SATURATED_TIME, SATURATION, LayerTrace, Samples
from lstm_model.workbench.inspection import Inspection
from lstm_model.workbench.output import text
from lstm_model.workbench.output.parts import axis, histogram, time_axis

_COLOURS = {"forget": charts.BLUE, "input": charts.ORANGE, "output": charts.GREEN, "reset": charts.PURPLE}
_HEAT_VALUES = 500_000  # In all heat maps together, which keeps the page under 10 MB.
_ATTENTION_ROWS = 128


def inside_sections(inspection: Inspection) -> list[Section]:
    insides, period = inspection.insides, inspection.subject.model.layout.period
    if inspection.subject.model.expectation.networks is None:
        return [Section("Gates", ["The linear architecture has no network, and so no gates."])]
    sections = [_memory(inspection)]
    if insides.attention is not None:
        sections.append(_attention(insides.times, insides.attention, period))
    if insides.layers:
        sections += [_gates(inspection), *(_layer(layer, insides) for layer in insides.layers), _alerts(inspection)]
    return sections


def _memory(inspection: Inspection) -> Section:
    insides, memory, period = inspection.insides, inspection.summary.memory, inspection.subject.model.layout.period
    parts: list[str | Chart] = ["The network adds nothing to the linear path, so no row has influence through it."]
    if memory and insides.influence is not None:
        ages, ages_axis = time_axis(np.arange(len(insides.influence)) * period, "before the newest row")
        bars = {"type": "bar", "name": "influence", "x": ages, "y": insides.influence}
        layout = {"xaxis": ages_axis, "yaxis": {"tickformat": ".0%"}}
        parts = [text.memory_sentence(memory), Chart("Influence of each row on the expected values", [bars], layout)]
    if insides.layers:
        traces = []
        for layer in insides.layers:
            half_lives = np.sort(layer.half_lives())[::-1]
            traces.append({"type": "scatter", "mode": "lines+markers", "name": layer.name, "y": half_lives})
        layout = {"xaxis": axis("units, longest first"), "yaxis": axis("spans", rangemode="tozero")}
        parts.append(Chart("Half-life of each unit's memory", traces, layout))
    return Section("Memory", parts, columns=max(len(parts) - 1, 1))


def _attention(times: Times, weights: Samples, period: int) -> Section:
    # Many rows share one line of the picture where the window is long.
    starts = np.arange(0, weights.shape[2], -(-weights.shape[2] // _ATTENTION_ROWS))
    ages, ages_axis = time_axis(starts * period, "back")
    parts: list[str | Chart] = ["The weight that the network gives each row of the past. Each column sums to 1."]
    for number, layer in enumerate(np.add.reduceat(weights, starts, axis=2).swapaxes(0, 1), start=1):
        title = f"Layer {number}" if weights.shape[1] > 1 else "Attention weights"
        style = {"y": ages, "colorscale": "Viridis", "zmin": 0, "zmax": float(np.quantile(layer, 0.999))}
        parts.append(_heat_map(title, times, layer, style, ages_axis))
    return Section("Attention", parts)


def _gates(inspection: Inspection) -> Section:
    meaning = (
        "A gate is open at 1 and shut at 0. The forget gate keeps the old state, the input gate lets the new span in, "
        f"and the output gate shows the state. A unit is saturated if its gate is within {SATURATION} of 0 or 1 for "
        f"{SATURATED_TIME:.0%} of the time; many such units mean that the layer has stopped responding."
    )
    if "reset" in inspection.insides.layers[0].gates:
        meaning += " A GRU has no output gate. Its update gate is shown as forget, and the complement as input."
    return Section("Gates", [meaning, Table(*text.gate_table(inspection.summary.layers))])


def _layer(layer: LayerTrace, insides: Insides) -> Section:
    room = _HEAT_VALUES // (len(insides.layers) * len(layer.signals) * len(insides.times))
    # The longest memory is on top in every map, so that one unit can be followed through them.
    units = np.argsort(layer.half_lives())
    units = units[:: -(-len(units) // room)]
    cell = layer.signals["cell"]
    reach = max(float(np.quantile(np.abs(cell), 0.995)), 1e-3)
    parts: list[str | Chart] = [
        f"Each unit at the last span that it read, in {len(insides.times)} windows spread over the recording. "
        "Units with the longest memory are on top."
    ]
    for name, values in layer.signals.items():
        gate = {"colorscale": "Viridis", "zmin": 0, "zmax": 1}
        style = {"colorscale": "RdBu", "zmin": -reach, "zmax": reach} if name == "cell" else gate
        title = "Cell state" if name == "cell" else f"{name.capitalize()} gate"
        parts.append(_heat_map(title, insides.times, values[:, -1, units], style, axis("units", showticklabels=False)))
    gates = [histogram(gate, layer.signals[gate], 0, 1, _COLOURS[gate]) | {"opacity": 0.6} for gate in layer.gates]
    shares = {"barmode": "overlay", "bargap": 0.05, "yaxis": {"tickformat": ".0%"}}
    parts += [
        Chart("Distribution of the gates", gates, shares, 200),
        Chart("Distribution of the cell state", [histogram("cell", cell, -reach, reach, charts.GREY)], shares, 200),
    ]
    return Section(layer.name, parts, columns=2)


def _heat_map(title: str, times: Times, values: Samples, style: dict[str, Any], y_axis: dict[str, Any]) -> Chart:
    """`values` is [times, lines]."""
    if len(times) > 1:
        # Blank columns at both ends of a gap keep its neighbours from being stretched across it.
        usual = int(np.median(np.diff(times)))
        after = np.flatnonzero(np.diff(times) > 3 * usual) + 1
        blanks = np.stack([times[after - 1] + usual, times[after] - usual], axis=1).ravel()
        times, values = np.insert(times, after.repeat(2), blanks), np.insert(values, after.repeat(2), np.nan, axis=0)
    trace = {"type": "heatmap", "name": title, "x": times, "z": values.T, "colorbar": {"thickness": 10}} | style
    return Chart(
        title,
        [trace],
        {"xaxis": {"tickangle": 0, "nticks": 5}, "yaxis": y_axis, "hovermode": "closest"},
        220,
        timeline=True,
    )


def _alerts(inspection: Inspection) -> Section:
    shown = inspection.insides.around_alerts
    if not shown:
        return Section("Gates around alerts", ["No anomaly alert was raised on this recording."])
    words = "The mean of each gate over all units, as the change from its level before the alert."
    if inspection.alerts > len(shown):
        words += f" These are the first {len(shown)} of {inspection.alerts:,} alerts."
    return Section("Gates around alerts", [words, *map(_around, shown)], columns=min(len(shown), 2))


def _around(around: AroundAlert) -> Chart:
    offsets, offsets_axis = time_axis(around.offsets, "from the start of the alert")
    before = around.summary().before
    traces = [
        charts.line(gate, offsets, values - before.get(gate, values[0]), _COLOURS[gate])
        for gate, values in around.gates.items()
    ]
    blamed = "".join(f", {sensor.name}" for sensor in around.alert.sensors[:1])
    layout = {"xaxis": offsets_axis, "shapes": [charts.mark(0, "start", charts.RED)]}
    return Chart(f"{around.alert.since}{blamed}", traces, layout)
