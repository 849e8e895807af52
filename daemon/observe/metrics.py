"""Prometheus metrics, made from the daemon's view at each scrape. Scoring itself updates none of them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from daemon.observe.asset_metrics import render_assets
from daemon.observe.health import health_of, standstill
from daemon.observe.view import LATENCY_BOUNDS, Histogram, Problem, View
from forefault.errors import ForefaultError
from forefault.history.outcomes import RefreshRun, last_refresh
from forefault.times import SECOND
from forefault.values.fields import Reason

log = logging.getLogger(__name__)

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self, view: Callable[[], View]) -> None:
        self._view = view
        self._version = version("forefault")
        self._process = ProcessCollector(registry=CollectorRegistry())
        # Scrapes take turns, so that many at once need no more memory than one.
        self._turn = threading.Lock()

    def render(self, now: int) -> bytes:
        with self._turn:
            view = self._view()
            refresh = _last_refresh(view)
            families = [
                _gauge("info", "The release of Forefault, and the daemon's name.", 1, self._identity(view)),
                *_condition(view, now),
                *_traffic(view, now),
                *_storage(view, now),
                *_trainer(refresh, now),
                *self._process.collect(),
            ]
            outcomes = refresh.outcomes if refresh else {}
            return generate_latest(_Ready(families)) + render_assets(view, outcomes, now)

    def _identity(self, view: View) -> dict[str, str]:
        return {"version": self._version, "name": view.name or ""}


class _Ready(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return [family for family in self._families if family.samples]


def _last_refresh(view: View) -> RefreshRun | None:
    try:
        return last_refresh(Path(view.state_path))
    except (ForefaultError, OSError) as error:
        # With no record, the trainer shows as never having run, and the rest of the scrape is still good.
        log.warning("The trainer's last outcome cannot be read: %s", error)
        return None


def _condition(view: View, now: int) -> Iterator[Metric]:
    yield _gauge("ready", "1 while readings can come in and alerts can go out.", health_of(view, now).ready)
    yield _duration("progress_age_seconds", "Time since the main loop last turned.", standstill(view, now))
    yield _gauge("connected", "1 while connected to the broker.", view.connected)
    yield _counter("reconnects", "Connections to the broker after the first.", view.reconnects)
    yield _gauge("shadow", "1 in shadow mode, which publishes no alerts.", view.shadow)
    problems = {problem.value: int(problem in view.problems) for problem in Problem}
    yield _by_label(GaugeMetricFamily, "problem", "1 while the daemon has this problem.", "problem", problems)


def _traffic(view: View, now: int) -> Iterator[Metric]:
    yield _counter("messages", "Messages stored and fed to the pipeline, or rejected.", view.messages)
    yield _counter("readings", "Readings decoded from messages.", view.readings)
    yield _counter("decisions", "Windows scored.", view.decisions)
    yield _counter("alerts_published", "Alert messages that the broker has taken.", view.alerts_published)
    yield _rejections(view.rejections)
    yield _by_label(CounterMetricFamily, "irregular", "Readings that were repeated or out of time.", "fate", view.fates)
    yield _duration("lag_seconds", "How long the daemon has been working through a backlog.", view.lag)
    if view.last_message is not None:
        yield _duration("message_age_seconds", "Time since the last message arrived.", now - view.last_message)
    yield _latency(view.latency)


def _storage(view: View, now: int) -> Iterator[Metric]:
    waited = 0 if view.outbox_oldest is None else now - view.outbox_oldest
    yield _gauge("outbox_depth", "Messages that wait for the broker to take them.", view.outbox)
    yield _duration("outbox_age_seconds", "How long the oldest message in the outbox has waited.", waited)
    used = {"journal": view.journal_bytes, "database": view.state_bytes, "history": view.history_bytes}
    yield _by_label(GaugeMetricFamily, "disk_used_bytes", "Size of each part of the state folder.", "part", used)
    yield _gauge("disk_free_bytes", "Free space on the state folder's disk.", view.free_bytes)


def _trainer(refresh: RefreshRun | None, now: int) -> Iterator[Metric]:
    if refresh is not None and refresh.finished is not None:
        yield _duration("refresh_age_seconds", "Time since the trainer last ran to its end.", now - refresh.finished)


def _rejections(counts: Mapping[str, int]) -> Metric:
    """Every reason is there from the start: Prometheus sees no increase in a series that begins above zero."""
    meaning = "Messages or fields not taken as they came. A healthy plant has routine ones too."
    family = CounterMetricFamily("forefault_rejections", meaning, labels=["reason", "routine"])
    for reason in Reason:
        family.add_metric([reason.value, str(reason.routine).lower()], counts.get(reason, 0))
    return family


def _latency(latency: Histogram) -> Metric:
    bounds = [*(str(bound / SECOND) for bound in LATENCY_BOUNDS), "+Inf"]
    return HistogramMetricFamily(
        "forefault_latency_seconds",
        "Time from a message's arrival until it is stored and scored.",
        buckets=list(zip(bounds, accumulate(latency.counts), strict=True)),
        sum_value=latency.total / SECOND,
    )


def _gauge(name: str, meaning: str, value: float, labels: Mapping[str, str] = {}) -> Metric:
    family = GaugeMetricFamily(f"forefault_{name}", meaning, labels=list(labels))
    family.add_metric(list(labels.values()), value)
    return family


def _duration(name: str, meaning: str, milliseconds: int) -> Metric:
    return _gauge(name, meaning, max(milliseconds, 0) / SECOND)


def _counter(name: str, meaning: str, value: int) -> Metric:
    return CounterMetricFamily(f"forefault_{name}", meaning, value)


def _by_label(
    kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, meaning: str, label: str, values: Mapping[str, int]
) -> Metric:
    family = kind(f"forefault_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
