"""A backtest in which the trainer runs as it would from its timer, and an operator answers false alerts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from forefault.errors import ForefaultError
from forefault.history import AlertPeriod, Outcome
from forefault.history.reader import merged
from forefault.history.records import period_of
from forefault.labels import Label
from forefault.pipeline.backtester import Backtest, Backtester
from forefault.pipeline.resampling import finest_period
from forefault.readings import Readings
from forefault.settings import AssetSettings
from forefault.tables.thinning import thinned
from forefault.times import FOREVER, HOUR, Duration, Period, within
from lstm_model.model import Model
from lstm_model.refresh.eligibility import Situation
from lstm_model.refresh.job import Case, Verdict, refresh_asset
from lstm_model.versions import Manifest

_TIMER = HOUR


@dataclass(frozen=True)
class Policy:
    refresh_every: int | None = None
    dismiss_after: int | None = None  # An alert outside the `faults` is labelled normal this long after it was raised.
    faults: Sequence[Period] = ()
    labels: Sequence[Label] = ()  # Each counts from the time it ends.


def rehearse(
    chunks: Iterable[Readings], model: Model, settings: AssetSettings, asset: str, policy: Policy
) -> tuple[Backtest, list[Outcome]]:
    """Start with `model` as the baseline. Nothing is stored."""
    every = Duration(policy.refresh_every or settings.refresh.every)
    refresh = replace(settings.refresh, every=every, promotion="automatic")
    rehearsal = _Rehearsal(model, replace(settings, refresh=refresh), asset, policy)
    for chunk in chunks:
        rehearsal.play(chunk)
    return rehearsal.backtester.finish(), rehearsal.outcomes


def summary(outcomes: Sequence[Outcome]) -> str:
    if not outcomes:
        return "No refresh fell due: the recording ends too soon after what the model learned."
    counts = Counter(outcome.result for outcome in outcomes)
    return "Refreshes: " + ", ".join(f"{count} {result}" for result, count in counts.most_common()) + "."


class _Rehearsal:
    def __init__(self, model: Model, settings: AssetSettings, asset: str, policy: Policy) -> None:
        self.backtester = Backtester(model.detector(settings), settings, asset)
        self.outcomes: list[Outcome] = []
        self._settings, self._asset, self._policy, self._labels = settings, asset, policy, list(policy.labels)
        self._current = self._baseline = Manifest.of(asset, model.version or "v1", model, "train")
        self._files = {self._current.version: model.to_files()}
        self._first, self._made, self._units = self._current.version, 0, model.units
        self._past: list[Readings] = []
        self._open_row = Readings.join([])
        self._newest = self._trained = model.period_trained[1]
        self._faults: dict[int, Readings] = {}
        self._raised: dict[str, int] = {}  # The alerts that the operator has yet to look at.
        self._timer = min(_TIMER, settings.refresh.every)
        self._due = self._trained + policy.refresh_every if policy.refresh_every else FOREVER

    def play(self, chunk: Readings) -> None:
        while len(chunk):
            delay, seen = self._policy.dismiss_after, max(self._newest, self._trained)
            given = min((label.end for label in self._labels if label.end > seen), default=FOREVER)
            # No alert that is raised within a piece may fall due within it.
            answer = min([*self._raised.values(), max(seen, int(chunk.times[0]))]) + delay if delay else FOREVER
            passed = int(np.searchsorted(chunk.times, min(self._due, given, answer))) + 1
            part, chunk, told = chunk[:passed], chunk[passed:], len(self.backtester.alerts)
            self.backtester.feed(part)
            self._remember(part)
            for alert in self.backtester.alerts[told:] if delay else ():
                if alert.event == "raised" and alert.kind in ("anomaly", "forecast") and alert.moment > self._trained:
                    self._raised[alert.id] = alert.moment
            if self._dismiss() or self._newest >= min(self._due, given):
                self._refresh(labels_only=self._newest < self._due)

    def _remember(self, part: Readings) -> None:
        lines, period = Readings.join([self._open_row, part]), finest_period(self._settings)
        self._newest = int(part.times[-1])
        closed = int(np.searchsorted(lines.times, self._newest // period * period, "right"))
        self._past.append(thinned(lines[:closed], period, self._settings))
        self._open_row = lines[closed:]

    def _dismiss(self) -> bool:
        due = {
            one for one, raised in self._raised.items() if self._newest >= raised + (self._policy.dismiss_after or 0)
        }
        count = len(self._labels)
        for alert in self._alerts() if due else ():
            end = self._newest + 1 if alert.end is None else alert.end
            if alert.id in due and not within([(self._raised.pop(alert.id), end)], self._policy.faults):
                number = max((label.number for label in self._labels), default=0) + 1
                self._labels.append(Label(number=number, kind="normal", start=alert.start, end=end, alert=alert.id))
        return len(self._labels) > count

    def _alerts(self) -> list[AlertPeriod]:
        return merged(filter(None, map(period_of, self.backtester.alerts)))

    def _refresh(self, *, labels_only: bool) -> None:
        labels = [label for label in self._labels if label.end <= self._newest + 1]
        versions = self._current, self._baseline
        situation = Situation(self._asset, self._settings, self._newest, self._alerts(), labels, *versions)
        if labels_only and not situation.has_new_labels:
            return
        try:
            outcome = None if situation.has_new_labels else situation.obstacle()
            outcome = outcome or self._carry_out(refresh_asset(self._case(situation, labels_only)))
        except ForefaultError as error:
            outcome = Outcome(result="failed", reason=str(error), due=situation.newest + self._settings.refresh.every)
        if not labels_only:
            self._due = max(outcome.due or 0, situation.newest + self._timer)
        if not self.outcomes or outcome.version or outcome.checks or outcome.reason != self.outcomes[-1].reason:
            self.outcomes.append(replace(outcome, time=situation.newest))

    def _case(self, situation: Situation, labels_only: bool) -> Case:
        past = Readings.join(self._past)
        self._past = [past.between(situation.end - self._settings.refresh.span - situation.day, None)]
        for fault in situation.faults_to_find:
            if len(around := past.between(*situation.around(fault))) > len(self._faults.get(fault[0], ())):
                self._faults[fault[0]] = around
        faults = [(fault, self._faults[fault[0]]) for fault in situation.faults_to_find if fault[0] in self._faults]
        return Case(situation, past.between(situation.start, None), self._units, self._files, faults, labels_only)

    def _carry_out(self, verdict: Verdict) -> Outcome:
        if not verdict.files:
            return verdict.outcome
        self._made += 1
        version = f"{self._first}+{self._made}"
        model = Model.from_files(verdict.files, version)
        self._current = Manifest.of(self._asset, version, model, verdict.origin, verdict.baseline)
        self._baseline = self._baseline if verdict.baseline else self._current
        self._files[version] = verdict.files
        self._files = {kept.version: self._files[kept.version] for kept in (self._current, self._baseline)}
        self.backtester.switch(model.detector(self._settings))
        return replace(verdict.outcome, version=version)
