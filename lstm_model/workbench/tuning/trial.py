"""One trial: train with one choice of settings, and judge the expected values on later data. It runs on any worker."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from forefault.errors import NotEnoughData
from forefault.readings import Readings
from forefault.settings import AssetSettings
from lstm_model.record import Epoch, TrainingDiverged
from lstm_model.refresh.replay import replay
from lstm_model.training.train import train_model
from lstm_model.workbench.subject import split_time
from lstm_model.workbench.tuning.space import Choice, applied

Curve = list[float]

_WILD = 10  # An error counts for at most this many of the sensor's scale, so that one wild value decides nothing.
_FEWEST_DECISIONS = 4
_RATIOS = (0.01, 100)


class Trial(msgspec.Struct, frozen=True):
    choice: Choice
    state: Literal["complete", "pruned", "diverged", "out-of-time"]
    error: float | None  # The mean residual on later data, as a share of how much the sensors vary.
    cpu_seconds: float
    curve: Curve  # The first asset's held-out loss, by epoch.


@dataclass(frozen=True)
class TuningData:
    asset: str
    readings: Readings
    settings: AssetSettings


class _Stop(Exception):
    def __init__(self, state: Literal["pruned", "out-of-time"]) -> None:
        self.state = state


class _Watch:
    """Ends a training that has run out of time, or that trails its rivals."""

    def __init__(self, seconds: float, rivals: Sequence[Curve]) -> None:
        self.curve: Curve = []
        self.first_asset = True
        self._deadline = time.monotonic() + seconds
        self._pruning = None
        if rivals:
            from lstm_model.workbench.tuning.adaptive import Pruning

            self._pruning = Pruning(rivals)

    def __call__(self, epoch: Epoch) -> None:
        if time.monotonic() > self._deadline:
            raise _Stop("out-of-time")
        if self.first_asset:
            self.curve.append(epoch.held_out_loss)
            if self._pruning and self._pruning.trails(epoch.held_out_loss):
                raise _Stop("pruned")


def run_trial(cases: Sequence[TuningData], choice: Choice, seconds: float, rivals: Sequence[Curve]) -> Trial:
    """With `rivals`, the curves of complete trials, it may be pruned."""
    watch, started, errors = _Watch(seconds, rivals), time.process_time(), []
    try:
        for case in cases:
            errors.append(_later_error(case, applied(choice, case.settings), watch))
            watch.first_asset = False
    except _Stop as stop:
        return Trial(choice, stop.state, None, time.process_time() - started, watch.curve)
    except TrainingDiverged:
        return Trial(choice, "diverged", None, time.process_time() - started, watch.curve)
    return Trial(choice, "complete", _geometric_mean(errors), time.process_time() - started, watch.curve)


def combined(trials: Sequence[Trial]) -> Trial:
    """One trial from the same choice's trials on single assets."""
    seconds, errors = sum(trial.cpu_seconds for trial in trials), [trial.error for trial in trials if trial.error]
    if len(errors) < len(trials):
        return Trial(trials[0].choice, "diverged", None, seconds, trials[0].curve)
    return Trial(trials[0].choice, "complete", _geometric_mean(errors), seconds, trials[0].curve)


def _later_error(case: TuningData, settings: AssetSettings, watch: _Watch) -> float:
    cut = split_time(case.readings)
    model = train_model(case.readings.between(None, cut), settings, progress=watch)
    run = replay(model, case.readings, settings, cut)
    ratios = []
    for column, sensor in enumerate(model.layout.sensors) if run else ():
        assert run
        known = np.isfinite(run.residuals[:, column])
        observed = model.scaler.apply(run.decisions.observed[known])[:, column]
        if sensor.role_under(settings) != "context" and known.sum() >= _FEWEST_DECISIONS and np.ptp(observed):
            errors = run.residuals[known, column], observed - np.median(observed)
            ours, plain = (np.minimum(np.abs(part), _WILD).mean() for part in errors)
            ratios.append(float(np.clip(ours / plain, *_RATIOS)))
    if not ratios:
        raise NotEnoughData("Its last fifth has too few changing readings to judge a trial on.")
    return _geometric_mean(ratios)


def _geometric_mean(ratios: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))
