"""What goes on inside the network over a recording: gates, memory and attention."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import torch

from forefault.pipeline.messages import Alert
from forefault.readings import Times
from lstm_model.detector.expectation import network_inputs
from lstm_model.detector.inputs import RunningSums, filled
from lstm_model.networks import Ensemble
from lstm_model.workbench.accuracy import evenly
from lstm_model.workbench.gates import LayerTrace, Samples, influence_by_age, trace_layers
from lstm_model.workbench.subject import Subject

MOST_WINDOWS = 300
MOST_ALERTS = 12
REMEMBERED_SHARE = 0.9
_WINDOWS_AROUND_ALERT = 2
_POINTS_AROUND_ALERT = 41
_SPANS_DIFFERENTIATED = 400  # Windows × spans; a backward pass keeps every activation.


class GateSummary(msgspec.Struct, frozen=True):
    mean: float
    std: float
    saturated_units: float  # A share.


class LayerSummary(msgspec.Struct, frozen=True):
    name: str
    gates: dict[str, GateSummary]
    cell_mean: float
    cell_std: float
    median_half_life_rows: float
    longest_half_life_rows: float


class Memory(msgspec.Struct, frozen=True):
    """The newest stretch of its past that holds `REMEMBERED_SHARE` of the network's sensitivity to its input."""

    rows: int
    seconds: float
    window_rows: int


class AlertSummary(msgspec.Struct, frozen=True):
    """Each gate's mean over all units, in the two windows before an alert began and the two after."""

    id: str
    since: str
    before: dict[str, float]
    after: dict[str, float]


@dataclass(frozen=True)
class AroundAlert:
    alert: Alert
    offsets: Times  # From the alert's start.
    gates: dict[str, Samples]  # [offsets], over all units of all layers

    def summary(self) -> AlertSummary:
        before, after = (
            {gate: float(values[side].mean()) for gate, values in self.gates.items() if side.any()}
            for side in (self.offsets < 0, self.offsets >= 0)
        )
        return AlertSummary(self.alert.id, self.alert.since, before, after)


@dataclass(frozen=True)
class Insides:
    times: Times  # Of the windows looked at.
    layers: list[LayerTrace]
    attention: Samples | None  # [windows, layers, rows], newest row first
    influence: Samples | None  # [rows], newest first
    around_alerts: list[AroundAlert]

    def gates(self) -> dict[str, GateSummary] | None:
        return _summarise_gates(self.layers) if self.layers else None

    def layer_summaries(self) -> list[LayerSummary]:
        return [_summarise_layer(layer) for layer in self.layers]

    def memory(self, period: int) -> Memory | None:
        if self.influence is None:
            return None
        rows = int(self.influence.cumsum().searchsorted(REMEMBERED_SHARE)) + 1
        return Memory(rows, rows * period / 1000, len(self.influence))


def look_inside(subject: Subject, alerts: Sequence[Alert]) -> Insides:
    """Gates and attention are those of the first member, as it expects the first watched sensor."""
    ends, networks = evenly(subject.ends, MOST_WINDOWS), subject.model.expectation.networks
    if networks is None:
        return Insides(subject.rows.times[ends], [], None, None, [])
    (past, clues, guess), member = _inputs(subject, ends), next(networks.members())
    read, lengths = _as_read(subject, networks, past, clues), np.diff(subject.model.expectation.linear.edges)
    with torch.no_grad():
        weights = member.attention(read)
    layers = trace_layers(member, read)
    few = evenly(np.arange(len(past)), max(_SPANS_DIFFERENTIATED // past.shape[1], 4))
    influence = influence_by_age(lambda spans: networks(spans, clues[few], guess[few]), past[few])
    around = [_around(alert, subject, networks) for alert in alerts[:MOST_ALERTS]] if layers else []

    def by_row(by_span: Samples) -> Samples:
        return (by_span / lengths).repeat(lengths, axis=-1).astype(np.float32)

    attention = None if weights is None else by_row(weights.numpy()[:, :, ::-1])
    influence = None if influence is None else by_row(influence)
    return Insides(subject.rows.times[ends], layers, attention, influence, [one for one in around if one])


def _inputs(subject: Subject, ends: Times) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    views, linear, times = subject.model.expectation.views, subject.model.expectation.linear, subject.rows.times[ends]
    lead = np.full((linear.edges[-1], subject.rows.values.shape[1]), np.nan)
    sums = RunningSums(subject.model.scaler.apply(np.concatenate([lead, subject.rows.values])))
    spans, empty = sums.spans(ends + len(lead) + 1, linear.edges)
    return network_inputs(filled(spans), empty, times, linear.residuals(filled(spans), times), views, linear)


def _as_read(subject: Subject, networks: Ensemble, past: torch.Tensor, clues: torch.Tensor) -> torch.Tensor:
    watched = [sensor.role != "context" for sensor in subject.model.layout.sensors]
    return networks.masked(past, clues, networks.mask[int(np.argmax(watched))])


def _around(alert: Alert, subject: Subject, networks: Ensemble) -> AroundAlert | None:
    offsets = subject.rows.times[subject.ends] - alert.start
    near = evenly(np.flatnonzero(abs(offsets) <= _WINDOWS_AROUND_ALERT * subject.settings.window), _POINTS_AROUND_ALERT)
    if not len(near):
        return None
    read = _as_read(subject, networks, *_inputs(subject, subject.ends[near])[:2])
    layers = trace_layers(next(networks.members()), read)
    gates = {gate: np.mean([layer.signals[gate][:, -1] for layer in layers], (0, 2)) for gate in layers[0].gates}
    return AroundAlert(alert, offsets[near], gates)


def _summarise_gates(layers: Sequence[LayerTrace]) -> dict[str, GateSummary]:
    summaries = {}
    for gate in layers[0].gates:
        values = np.stack([layer.signals[gate] for layer in layers])
        saturated = np.mean([layer.saturated_units(gate) for layer in layers])
        summaries[gate] = GateSummary(float(values.mean()), float(values.std()), float(saturated))
    return summaries


def _summarise_layer(layer: LayerTrace) -> LayerSummary:
    cell, half_lives = layer.signals["cell"], layer.half_lives()
    figures = cell.mean(), cell.std(), np.median(half_lives), half_lives.max()
    return LayerSummary(layer.name, _summarise_gates([layer]), *map(float, figures))
