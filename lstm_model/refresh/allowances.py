"""What a normal label does: each sensor of its cause may from then on go as far as it went, with no training."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from forefault.labels import Label
from forefault.readings import Flags, Floats, Readings, during, runs_of
from forefault.times import FOREVER, Period, length, union, within
from lstm_model.detector.blame import SUSPECT
from lstm_model.detector.channels import CREEP, LEVELS, SURPRISES, Channels
from lstm_model.model import Allowance, Model, Range
from lstm_model.refresh.eligibility import Situation
from lstm_model.refresh.replay import Replay, replay

_SLACK = 1.2  # The next time will not be exactly the same.
_WITHIN = 0.75  # Of the limit, which comes on top. Without this, the least false alert would double it.
_ONSET = 24  # Windows.
_LASTING = 336  # Windows: a week at the default.


def with_labels(model: Model, readings: Readings, situation: Situation, learned: int | None = None) -> Model:
    """The same model with an allowance for each normal label that stands, and for no other.

    A new model, which has `learned` the history after that time, may need more. It gets less only once a label is half
    way out of the span: to have learned a period says little of the next one like it.
    """
    vouched, kept, new = situation.vouched, [], []
    for label, periods in vouched.values():
        own = [allowance for allowance in model.description.allowances if allowance.label == label.number]
        if own and periods[0][0] < situation.start:  # History that has gone cannot say more than is known.
            kept += [replace(allowance, covers=length(periods)) for allowance in own]
            continue
        is_old = learned is not None and periods[-1][1] < situation.end - situation.settings.refresh.span // 2
        stands = bool(own) and own[0].covers == length(periods) and not is_old
        kept += own if stands else []
        new += [] if stands and (learned is None or periods[-1][1] <= learned) else [(label, periods)]
    if new:
        first, resumes = min(periods[0][0] for _, periods in new), model.description.resumes_at
        after = (
            resumes
            if resumes and resumes <= first
            else min(first - model.run_up, max(model.period_trained[1], situation.start))
        )
        last = max(periods[-1][1] for _, periods in new)
        run = replay(_allowing(model, kept), readings.between(None, last), situation.settings, after)
        kept += [
            allowance for label, periods in new for allowance in _allowances(label, periods, run, model, situation)
        ]
    return _allowing(model, kept)


def modes(model: Model, run: Replay) -> list[Period]:
    """When a sensor was at a level that only a label allows, and did not stay: a product, and no recalibration.

    One that has not yet stayed or gone at the end of the history never ends.
    """
    if not (allowed := model.allowed()):
        return []
    low, high = allowed[0][:, :, : run.offsets.shape[1]]
    in_use = ((run.offsets < 0) & low.any(axis=0)) | ((run.offsets > 0) & high.any(axis=0))
    times, window, found = np.append(run.decisions.times, FOREVER), Channels(model.layout).window, []
    for column in in_use.T:
        for first, end in runs_of(column).tolist():
            if first and end - first < _LASTING * window:  # One that the run began with has lasted already.
                found.append((int(times[max(first - 2 * window, 0)]), int(times[end])))
    return union(found)


def _allowing(model: Model, allowances: list[Allowance]) -> Model:
    return dataclasses.replace(model, description=replace(model.description, allowances=tuple(allowances)))


def _allowances(
    label: Label, periods: list[Period], run: Replay | None, model: Model, situation: Situation
) -> Iterator[Allowance]:
    """The first names no sensor. It records that the label is dealt with, and which alerts it ends."""
    answered = [alert for alert in situation.alerts if situation.answers(label, alert)]
    nothing = ((0.0, 0.0),) * len(LEVELS), ((0.0, 0.0),) * len(SURPRISES)
    record = Allowance(label.number, length(periods), tuple(alert.id for alert in answered), "", *nothing)
    yield record
    if run is None:
        return
    others = [alert for alert in situation.unanswered if within([situation.period(alert)], periods)]
    named, foreign = ({name for alert in alerts for name in alert.sensors} for alerts in (answered, others))
    # A sensor that no alert names belongs to the label's cause only as long as there was no other.
    alone = within(periods, [(periods[0][0], min((alert.start for alert in others), default=periods[-1][1]))])
    for column, name in enumerate(model.layout.names):
        lines = during(run.decisions.times, periods if name in named else alone)
        reached = np.nan_to_num(run.decisions.scores[lines, column]).max(initial=0) / situation.settings.threshold
        if label.alert and name not in named and reached < 1:  # Too little to alert, but it came with the cause.
            lines &= lines.cumsum() <= _ONSET * Channels(model.layout).window
            reached = np.nan_to_num(run.decisions.scores[lines, column]).max(initial=0) / situation.settings.threshold
        if lines.any() and (name in named or (name not in foreign and reached >= SUSPECT)):
            level, surprise = _ranges(run, lines, column, model)
            yield replace(record, alerts=(), sensor=name, level=level, surprise=surprise)


def _ranges(run: Replay, lines: Flags, column: int, model: Model) -> tuple[tuple[Range, ...], tuple[Range, ...]]:
    views, scale = model.expectation.views.sensor == column, model.scaler.scale[column]
    level = run.level[lines][:, :, views].transpose(1, 0, 2).reshape(len(LEVELS), -1)
    limit = model.limits.level[:, views].min(axis=1)
    ranges = _beyond(level, limit)
    # A deviation that still stands will go on, into the spans that have not yet felt it.
    latest = np.flatnonzero(lines)[-Channels(model.layout).level_spans[CREEP] :]
    if run.decisions.scores[latest[-1], column] >= SUSPECT * 3:
        deviation = (run.decisions.observed - run.decisions.expected)[latest, column] / scale
        lasting = np.append(np.nanquantile(deviation, [0.1, 0.9]), run.level[latest[-1], 0, column])
        ranges = np.column_stack([np.minimum(ranges[:, 0], lasting.min()), np.maximum(ranges[:, 1], lasting.max())])
    surprise = _beyond(run.surprise[lines, :, column].T, model.limits.surprise[:, column])
    surprise = np.abs(surprise).max(axis=1, keepdims=True) * [-1, 1]  # What stepped up may step down again.
    ranges = np.sign(ranges) * np.maximum(_SLACK * np.abs(ranges) - _WITHIN * limit[:, None], 0)
    in_units = ranges * scale, _SLACK * surprise * model.forecaster.sigma[column] * scale
    first, second = (tuple((low, high) for low, high in part.tolist()) for part in in_units)
    return first, second


def _beyond(values: Floats, limit: Floats) -> Floats:
    """[channels, 2]: each channel's lowest and highest value, or 0 where that was well within its limit anyway."""
    ranges = np.column_stack([np.minimum(values.min(axis=1), 0), np.maximum(values.max(axis=1), 0)])
    return np.where(np.abs(ranges) >= SUSPECT * limit[:, None], ranges, 0)
