"""The `anomaly` alert: one for each cause, in words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from forefault.pipeline.alerts.book import Change
from forefault.pipeline.alerts.causes import AnomalyState, Cause, Causes, Turn
from forefault.pipeline.alerts.wording import Wording, listed
from forefault.pipeline.detector import Decisions, Layout
from forefault.pipeline.grid import SensorFault
from forefault.pipeline.messages import SensorEvidence
from forefault.pipeline.scoring import Steps
from forefault.readings import Floats
from forefault.settings import AssetSettings

_MOST_SENSORS = 5


class AnomalyWatch:
    def __init__(self, state: AnomalyState, settings: AssetSettings, layout: Layout, wording: Wording) -> None:
        self.causes = Causes(state, settings, layout)
        self._state, self._settings, self._wording = state, settings, wording
        self._angles = {sensor.name for sensor in layout.sensors if sensor.wraps_at is not None}
        self._knows_load = any(sensor.role_under(settings) == "context" for sensor in layout.sensors)

    def watch(self, steps: Steps) -> list[Change]:
        """Find the changes among these steps' decisions, and fill in their `alarm`."""
        if (decisions := steps.decisions) is None:
            return []
        return [self._change(decisions, turn) for turn in self.causes.follow(decisions, self._scores(steps, decisions))]

    def dismiss(self, subject: str, moment: int, version: str) -> Change:
        """End an alert that an operator called normal, now that a model version has learned it."""
        cause = self.causes.end(subject)
        summary = f"Labelled normal: model {version} now allows this of {listed(cause.members)}."
        return Change(moment, "anomaly", subject, "cleared", None, cause.since, summary)

    def describe(self, cause: Cause, decisions: Decisions, line: int) -> tuple[str, float, tuple[SensorEvidence, ...]]:
        """What one decision shows of a cause: a sentence, its score, and the sensors to blame."""
        scores = np.nan_to_num(decisions.scores[line])
        others = {name for other in self._state.causes.values() if other is not cause for name in other.members}
        # A sensor that is about to join is named at once.
        columns = [
            column
            for column, name in enumerate(decisions.sensors)
            if name in cause.members or (scores[column] >= self._settings.threshold and name not in others)
        ]
        columns = sorted(columns, key=lambda column: -scores[column])[:_MOST_SENSORS]
        if not columns:
            return "", 0.0, ()
        sensors, score = self._evidence(decisions, line, columns), float(scores[columns[0]])
        finding = self._finding(sensors, erratic=bool(decisions.erratic[line, columns[0]]))
        since = self._wording.time(cause.since, int(decisions.times[line]))
        return f"{finding} ({score:.1f}σ since {since}).", score, sensors

    def _scores(self, steps: Steps, decisions: Decisions) -> Floats:
        """A blamed sensor that has gone blind has no score, and its alert stands.

        But one that froze before its alert began explains it, and has an alert of its own.
        """
        if steps.faults is None or steps.rested is None:
            return decisions.scores
        scores = decisions.scores.copy()
        for column in np.flatnonzero((steps.faults[:, : scores.shape[1]] == SensorFault.FROZEN).any(axis=0)):
            track, cells = self._state.tracks.get(decisions.sensors[column]), (steps.decided, column)
            blind = (steps.faults[cells] == SensorFault.FROZEN) & np.isnan(scores[:, column])
            froze = decisions.times - steps.rested[cells]
            high = decisions.times[decisions.scores[:, column] >= self._settings.threshold]
            if since := track.since if track and track.cause is not None else high[0] if len(high) else None:
                scores[blind & (froze <= since), column] = 0
        return scores

    def _change(self, decisions: Decisions, turn: Turn) -> Change:
        line, cause, moment = turn.line, turn.cause, int(decisions.times[turn.line])
        if turn.event != "cleared":
            summary, score, sensors = self.describe(cause, decisions, line)
            summary += " It had settled, and has moved on." if turn.moved_on else ""
        else:
            columns = [column for column, name in enumerate(decisions.sensors) if name == turn.sensor]
            sensors, score = self._evidence(decisions, line, columns), np.nansum(decisions.scores[line, columns])
            since = self._wording.time(cause.since, moment)
            summary = f"{turn.sensor} is as expected again ({score:.1f}σ; unusual from {since})."
            summary = f"{turn.sensor} has moved on, and has a new alert." if turn.moved_on else summary
        severity = None if turn.event == "cleared" else cause.severity
        found = cause.since, summary, round(float(score), 2), sensors
        return Change(moment, "anomaly", turn.subject, turn.event, severity, *found)

    def _evidence(self, decisions: Decisions, line: int, columns: Sequence[int]) -> tuple[SensorEvidence, ...]:
        squares = np.nan_to_num(decisions.scores[line, columns]) ** 2
        evidence = []
        for column, share in zip(columns, squares / (squares.sum() + 1e-18), strict=True):
            name, values = decisions.sensors[column], (decisions.observed, decisions.expected)
            observed, expected = (table[line, column] for table in values)
            lasting = decisions.deviation[line, column]
            if (observed - expected) * lasting < lasting**2 / 2:  # One step's noise may hide what a long span shows.
                expected = observed - lasting
            if abs(expected) < abs(observed) / 1e4:  # What is left of zero.
                expected = 0.0
            if name in self._angles:
                observed, expected = observed % 360, expected % 360
            evidence.append(self._wording.evidence(name, observed, expected, share))
        return tuple(evidence)

    def _finding(self, sensors: tuple[SensorEvidence, ...], *, erratic: bool) -> str:
        name, observed, expected = sensors[0].name, sensors[0].observed, sensors[0].expected
        if erratic and observed is not None:
            finding = f"{name} is fluctuating more than it should, at about {self._wording.amount(name, observed)}"
        elif observed is None or expected is None or observed == expected:
            finding = f"{name} does not behave as it did in training"
        else:
            amount, load = self._wording.amount, " at this load" if self._knows_load else ""
            finding = f"{name} is {amount(name, observed, expected)}, expected {amount(name, expected, observed)}{load}"
        others = [f"{sensor.name} is {_side(sensor)}" for sensor in sensors[1:]]
        return f"{finding}, and {listed(others)}" if others else finding


def _side(sensor: SensorEvidence) -> str:
    if sensor.observed is None or sensor.expected is None or sensor.observed == sensor.expected:
        return "unusual"
    return "high" if sensor.observed > sensor.expected else "low"
