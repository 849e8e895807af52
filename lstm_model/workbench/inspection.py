"""Everything that `inspect` finds out about one model on one recording."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from forefault.readings import Floats
from forefault.settings import AssetSettings
from lstm_model.backtest import run_backtest
from lstm_model.record import TrainingDiverged, TrainingRecord
from lstm_model.workbench.accuracy import SensorAccuracy
from lstm_model.workbench.activations import AlertSummary, GateSummary, Insides, LayerSummary, Memory, look_inside
from lstm_model.workbench.findings import Finding, forecast_findings, training_findings
from lstm_model.workbench.subject import Subject

LEVEL = 0.9
_ALERTS_CAUTION = (
    "Anomaly alerts were raised on this recording, so large errors may be the asset's fault and not the model's. "
    "To judge the model alone, choose a healthy period with --from and --until."
)


class ScoreSummary(msgspec.Struct, frozen=True):
    threshold: float
    decisions: int
    share_over_threshold: float | None
    alerts: int


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """What `inspect --json` prints. After a training that diverged, there are only its curves and findings."""

    asset: str
    model: str | None = None
    architecture: str
    findings: list[Finding]
    cautions: list[str] = []
    training: TrainingRecord | None
    in_sample: bool = False
    sensors: list[SensorAccuracy] = []
    scores: ScoreSummary | None = None
    gates: dict[str, GateSummary] | None = None
    layers: list[LayerSummary] = []
    memory: Memory | None = None
    around_alerts: list[AlertSummary] = []
    attention: list[list[float]] | None = None  # For each layer, the mean weight of each row, newest first.


@dataclass
class Inspection:
    subject: Subject
    insides: Insides
    scores: Floats
    alerts: int

    @cached_property
    def summary(self) -> Summary:
        subject, model, insides = self.subject, self.subject.model, self.insides
        sensors, threshold = subject.hindcast.by_sensor(LEVEL, subject.unit), subject.settings.threshold
        roles = (sensor.role_under(subject.settings) for sensor in model.layout.sensors)
        watched = [one for one, role in zip(sensors, roles, strict=True) if role != "context"]
        over = float(np.mean(self.scores > threshold)) if len(self.scores) else None
        return Summary(
            asset=subject.asset,
            model=model.version,
            architecture=model.description.settings.architecture,
            findings=training_findings(model.record) + forecast_findings(watched),
            cautions=subject.cautions + [_ALERTS_CAUTION] * bool(self.alerts),
            training=model.record,
            in_sample=subject.in_sample,
            sensors=sensors,
            scores=ScoreSummary(threshold, len(self.scores), over, self.alerts),
            gates=insides.gates(),
            layers=insides.layer_summaries(),
            memory=insides.memory(model.layout.period),
            around_alerts=[one.summary() for one in insides.around_alerts],
            attention=None if insides.attention is None else insides.attention.mean(0).tolist(),
        )


def summarise_divergence(error: TrainingDiverged, asset: str, settings: AssetSettings) -> Summary:
    findings = training_findings(error.record, diverged=True)
    return Summary(asset=asset, architecture=settings.model.architecture, findings=findings, training=error.record)


def inspect_model(subject: Subject) -> Inspection:
    backtest = run_backtest(subject.readings, subject.model.detector(subject.settings), subject.settings, subject.asset)
    raised = [alert for alert in backtest.alerts if alert.kind == "anomaly" and alert.event == "raised"]
    scores = backtest.decisions.score
    return Inspection(subject, look_inside(subject, raised), scores[np.isfinite(scores)], len(raised))
