"""The `anomaly` alert: the detector's score has stayed above the threshold."""

from __future__ import annotations

import msgspec
import numpy as np

from forefault.pipeline.alerts.book import Change
from forefault.pipeline.alerts.latch import Latch, Level, Rule
from forefault.pipeline.alerts.wording import Wording, listed
from forefault.pipeline.decisions import Decisions
from forefault.pipeline.detector import Layout
from forefault.pipeline.messages import Event, SensorEvidence
from forefault.pipeline.rows import Fault
from forefault.pipeline.scoring import Steps
from forefault.readings import Floats
from forefault.settings import AssetSettings

_MOST_SENSORS = 5
_WORTH_A_WORD = 0.2


class AnomalyState(msgspec.Struct):
    latch: Latch = msgspec.field(default_factory=Latch)
    blamed: str | None = None


def anomaly_rule(settings: AssetSettings, layout: Layout) -> Rule:
    window = layout.window_rows * layout.period
    steps = -(-layout.window_rows // layout.step_rows)
    return Rule(settings.alerts.raise_after, settings.alerts.clear_after, max(window, 2 * layout.step), steps)


def levels_of(score: Floats, threshold: float, settings: AssetSettings) -> np.ndarray:
    alerts = settings.alerts
    edges = np.array([threshold - alerts.clear_margin, threshold, threshold + alerts.critical_margin])
    return edges.searchsorted(score, "right")


class AnomalyWatch:
    def __init__(self, state: AnomalyState, settings: AssetSettings, layout: Layout, wording: Wording) -> None:
        self.state, self._settings, self._wording = state, settings, wording
        self._rule = anomaly_rule(settings, layout)

    def doubt(self) -> None:
        """A new model version starts with an empty memory, so its first scores are no evidence of recovery."""
        self.state.latch.calm, self.state.latch.doubt = 0, self._rule.steps_a_window

    def watch(self, steps: Steps) -> list[Change]:
        """Find the changes among these steps' decisions, and fill in their `alarm`."""
        decisions, latch = steps.decisions, self.state.latch
        if decisions is None or (latch.idle and decisions.score.max() < self._settings.threshold):
            return []
        levels = levels_of(decisions.score, self._settings.threshold, self._settings)
        changes, start = [], 0
        decisions.alarm[:] = latch.severity is not None
        # Each change may blame another sensor, so the levels after it are worked out afresh.
        while found := next(
            latch.changes(decisions.times[start:], self._guarded(levels, steps, decisions)[start:], self._rule), None
        ):
            line, event = start + found[0], found[1]
            decisions.alarm[line:] = event != "cleared"
            changes.append(self._change(decisions, line, event))
            start = line + 1
        return changes

    def describe(self, decisions: Decisions, line: int) -> tuple[str, tuple[SensorEvidence, ...]]:
        """What one decision of the standing alert shows, and the sensors to blame."""
        share = decisions.share[line].round(6)
        worst = np.argsort(-share, kind="stable")[:_MOST_SENSORS]
        sensors = self._evidence(decisions, line, [column for column in worst if share[column] > 0])
        since = self._wording.time(self.state.latch.since, int(decisions.times[line]))
        finding = self._finding(sensors, erratic=bool(decisions.erratic[line]))
        return f"{finding} ({decisions.score[line]:.1f}σ since {since}).", sensors

    def _guarded(self, levels: np.ndarray, steps: Steps, decisions: Decisions) -> np.ndarray:
        """A score that falls because the blamed sensor went blind is no evidence of recovery.

        But a sensor that froze before the alert began explains it, and has an alert of its own.
        """
        if steps.faults is None or steps.rested is None or self.state.blamed not in decisions.sensors:
            return levels
        cells = steps.decided, decisions.sensors.index(self.state.blamed)
        faults, froze = steps.faults[cells], decisions.times - steps.rested[cells]
        explained = (faults == Fault.FROZEN) & (froze <= self.state.latch.since)
        return np.where((faults != Fault.NONE) & ~explained, np.maximum(levels, Level.UNSURE), levels)

    def _change(self, decisions: Decisions, line: int, event: Event) -> Change:
        latch, moment, score = self.state.latch, int(decisions.times[line]), float(decisions.score[line])
        if event == "cleared":
            since = self._wording.time(latch.since, moment)
            columns = [column for column, name in enumerate(decisions.sensors) if name == self.state.blamed]
            sensors = self._evidence(decisions, line, columns)
            subject = f"{self.state.blamed} is" if self.state.blamed else "the readings are"
            summary = f"{subject} as expected again ({score:.1f}σ; unusual from {since})."
            self.state.blamed = None
        else:
            summary, sensors = self.describe(decisions, line)
            self.state.blamed = sensors[0].name if sensors else None
        return Change(moment, "anomaly", "", event, latch.severity, latch.since, summary, round(score, 2), sensors)

    def _evidence(self, decisions: Decisions, line: int, columns: list[int]) -> tuple[SensorEvidence, ...]:
        tables = (decisions.observed[line], decisions.expected[line], decisions.share[line])
        return tuple(self._wording.evidence(decisions.sensors[c], *(table[c] for table in tables)) for c in columns)

    def _finding(self, sensors: tuple[SensorEvidence, ...], *, erratic: bool) -> str:
        if not sensors:
            return "the readings do not fit together as they did in training"
        name, observed, expected = sensors[0].name, sensors[0].observed, sensors[0].expected
        if erratic and observed is not None:
            finding = f"{name} is fluctuating more than it should, at about {self._wording.amount(name, observed)}"
        elif observed is None or expected is None or observed == expected:
            finding = f"{name} does not behave as it did in training"
        else:
            load = " at this load" if any(sensor.context for sensor in self._settings.sensors.values()) else ""
            amount = self._wording.amount
            finding = f"{name} is {amount(name, observed, expected)}, expected {amount(name, expected, observed)}{load}"
        others = [f"{s.name} is {_side(s)}" for s in sensors[1:] if s.share >= _WORTH_A_WORD]
        return f"{finding}, and {listed(others)}" if others else finding


def _side(sensor: SensorEvidence) -> str:
    if sensor.observed is None or sensor.expected is None or sensor.observed == sensor.expected:
        return "unusual"
    return "high" if sensor.observed > sensor.expected else "low"
