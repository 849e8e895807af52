"""Run a model over history, and keep what the trainer needs to know of each decision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from forefault.pipeline.alerts.causes import AnomalyState, Causes
from forefault.pipeline.detector import Decisions, is_step
from forefault.pipeline.resampling import rows_of
from forefault.readings import Floats, Readings, Times
from forefault.settings import AssetSettings
from forefault.times import FOREVER, Duration, Period
from lstm_model.model import Model


@dataclass(frozen=True, slots=True)
class Replay:
    """Arrays are in the model's scaled units."""

    decisions: Decisions
    residuals: Floats  # [decisions, views], with no drift or offset taken out
    familiarity: Floats  # [decisions, views]
    level: Floats  # [decisions, levels, views]
    surprise: Floats  # [decisions, surprises, sensors]
    offsets: Floats  # [decisions, sensors]: the standing ones
    alarms: list[Period]  # One that stands at the end never ends.
    state: dict[str, Any]  # The detector's, at the end.


def replay(
    model: Model, readings: Readings, settings: AssetSettings, after: int, state: dict[str, Any] | None = None
) -> Replay | None:
    """The decisions after a time, at the model's own window and step. None if there is none."""
    layout = model.layout
    settings = replace(settings, window=Duration(layout.window), step=Duration(layout.step))
    detector = model.detector(settings)
    readings = readings.between(after - detector.length * layout.period, None).select(layout.names)
    if np.isnan(readings.values).all():
        return None
    rows = rows_of(readings, layout, settings, detector.length)
    ends = _decided(rows.times, rows.values, model, after)
    if not len(ends):
        return None
    values = np.concatenate([np.full((detector.length, len(layout.names)), np.nan), rows.values])
    memory: Any = {**detector.start(), **(state or {})}
    found = detector.examine(rows.times[ends - 1], values, ends + detector.length, memory)
    decisions, signature = Decisions.join([part.decisions for part in found]), model.expectation.trust.signature
    alarms, raised = [], {}
    for turn in Causes(AnomalyState(), settings, layout).follow(decisions, decisions.scores):
        if turn.event == "raised":
            raised[turn.subject] = turn.cause.since
        elif turn.event == "cleared":
            alarms.append((raised.pop(turn.subject), int(decisions.times[turn.line])))
    parts = [(f.residuals.value + f.offsets @ signature, f.residuals.familiarity, f.level, f.surprise) for f in found]
    residuals, familiarity, level, surprise = map(np.concatenate, zip(*parts, strict=True))
    alarms += [(since, FOREVER) for since in raised.values()]
    offsets = np.repeat([part.offsets for part in found], [len(part.decisions) for part in found], axis=0)
    return Replay(decisions, residuals, familiarity, level, surprise, offsets, alarms, memory)


def _decided(times: Times, values: Floats, model: Model, after: int) -> Times:
    """Where the rows end that the pipeline would score: with a value in their step, and half a window of them."""
    layout, filled = model.layout, np.append(0, (~np.isnan(values).all(axis=1)).cumsum())
    ends = np.flatnonzero(is_step(times, layout) & (times > after)) + 1
    step, window = (
        filled[ends] - filled[np.maximum(ends - rows, 0)] for rows in (layout.step_rows, layout.window_rows)
    )
    return ends[(step > 0) & ((2 * window > layout.window_rows) | (layout.stop is not None))]
