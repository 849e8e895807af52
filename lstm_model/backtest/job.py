"""One backtest from its input to the bytes of its files. It reads no file, so that it can run on any worker."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from forefault.errors import ForefaultError, ModelError
from forefault.names import spreadsheet_cell
from forefault.pipeline.alerts.wording import listed
from forefault.pipeline.decisions import Decisions
from forefault.pipeline.messages import encode
from forefault.readings import Readings
from forefault.settings import AssetSettings
from forefault.times import format_duration, format_time
from lstm_model.backtest.evaluation import Evaluation, Event, evaluate
from lstm_model.backtest.running import Backtest, run_backtest
from lstm_model.model import Model
from lstm_model.reports.backtest import render_report

if TYPE_CHECKING:
    from forefault.history import Outcome
    from forefault.labels import Label


@dataclass(frozen=True)
class BacktestJob:
    source: str
    stem: str
    asset: str
    chunks: Iterable[Readings]
    settings: AssetSettings
    model_files: dict[str, bytes]
    version: str
    units: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    events: Sequence[Event] | None = None
    refresh_every: int | None = None
    dismiss_after: int | None = None
    labels: Sequence[Label] = ()


@dataclass(frozen=True)
class BacktestResult:
    stem: str
    files: dict[str, bytes]  # By what follows the stem.
    figures: dict[str, Any]
    summary: str
    notes: list[str]
    evaluation: Evaluation | None


def run_job(job: BacktestJob) -> BacktestResult:
    model = Model.from_files(job.model_files, job.version)
    met: dict[str, None] = {}
    try:
        backtest, refreshes = _run(job, model, _noting_sensors(job.chunks, met))
    except ModelError as error:
        raise ModelError(f"{job.asset}: {error}") from None
    if not len(backtest.decisions):
        raise ForefaultError(f"{job.source}: {_why_nothing_was_scored(backtest, list(met))}")
    cautions = list(_cautions(job, model, backtest, list(met)))
    evaluation = None if job.events is None else evaluate(backtest, job.events, model.period_trained)
    files = {
        ".scores.csv": scores_csv(backtest.decisions),
        ".alerts.jsonl": _json_lines(backtest.alerts),
        ".html": render_report(backtest, notes=[*job.notes, *cautions], evaluation=evaluation, refreshes=refreshes),
    }
    summary = _summary(job, backtest)
    if refreshes is not None:
        from lstm_model.refresh import rehearsal

        files[".refreshes.jsonl"] = _json_lines(refreshes)
        summary += f"\n  {rehearsal.summary(refreshes)}"
    notes = [*job.notes, *(f"{job.source}: {caution}" for caution in cautions)]
    return BacktestResult(job.stem, files, _figures(job, backtest), summary, notes, evaluation)


def scores_csv(decisions: Decisions) -> bytes:
    """`sensor` is the one with the largest share of the score."""
    unit: Literal["s", "ms"] = "ms" if (decisions.times % 1000).any() else "s"
    times = np.datetime_as_string(decisions.times.astype("datetime64[ms]"), unit=unit).tolist()
    names = [_csv_cell(name) for name in decisions.sensors]
    columns = (
        decisions.score.tolist(),
        decisions.alarm.tolist(),
        decisions.share.argmax(axis=1).tolist(),
    )
    lines = [
        f"{time}Z,{score:.4f},{'true' if alarm else 'false'},{names[worst]}\n"
        for time, score, alarm, worst in zip(times, *columns, strict=True)
    ]
    return "".join(["time,score,alarm,sensor\n", *lines]).encode()


def _csv_cell(text: str) -> str:
    written = io.StringIO()
    csv.writer(written).writerow([spreadsheet_cell(text)])
    return written.getvalue().removesuffix("\r\n")


def _json_lines(messages: Iterable[object]) -> bytes:
    return b"".join(encode(message) + b"\n" for message in messages)


def _run(job: BacktestJob, model: Model, chunks: Iterable[Readings]) -> tuple[Backtest, list[Outcome] | None]:
    if not (job.refresh_every or job.dismiss_after):
        return run_backtest(chunks, model.detector(job.settings), job.settings, job.asset), None
    from lstm_model.refresh.rehearsal import Policy, rehearse

    faults = [(event.start, event.end + 1) for event in job.events or () if not event.ignored]
    return rehearse(
        chunks, model, job.settings, job.asset, Policy(job.refresh_every, job.dismiss_after, faults, job.labels)
    )


def _noting_sensors(chunks: Iterable[Readings], met: dict[str, None]) -> Iterator[Readings]:
    for chunk in chunks:
        met.update(dict.fromkeys(chunk.sensors))
        yield chunk


def _why_nothing_was_scored(backtest: Backtest, met: list[str]) -> str:
    names, running = backtest.layout.names, backtest.layout.stop_under(backtest.settings)
    if not backtest.counts.readings:
        return "there are no readings in the chosen period."
    if not set(names) & set(met):
        return (
            f"the model of {backtest.asset} reads {listed(names)}, but this has {listed(met)}. Check --asset and tags."
        )
    if running and not backtest.counts.steps:
        sign = running.signs[0]
        return f"nothing was scored, since {sign.sensor} is never above {sign.level:g} for long enough."
    window, period = format_duration(backtest.layout.window), format_duration(backtest.layout.period)
    return f"nothing was scored. It takes {window} of usable readings without a gap, about one every {period}."


def _cautions(job: BacktestJob, model: Model, backtest: Backtest, met: list[str]) -> Iterator[str]:
    names, times = model.layout.names, backtest.decisions.times
    if absent := [name for name in names if name not in met]:
        yield f"Scored without {listed(absent)}, which the model reads and this lacks."
    if unknown := [name for name in met if name not in backtest.decisions.sensors]:
        yield f"The model does not read {listed(unknown)}."
    for name in names:
        if (own := job.units.get(name)) and (learned := model.units.get(name)) and own != learned:
            yield f"{name} is in {own} here, but the model learned it in {learned}."
    first, last = model.period_trained
    if known := int(np.sum((times >= first) & (times <= last))):
        yield f"{known / len(times):.0%} of it lies in the period that the model learned from, where scores are low."


def _figures(job: BacktestJob, backtest: Backtest) -> dict[str, Any]:
    decisions, kinds = backtest.decisions, [life[0].kind for life in backtest.lives()]
    return {
        "source": job.source,
        "asset": job.asset,
        "model": job.version,
        "first": format_time(int(decisions.times[0])),
        "last": format_time(int(decisions.times[-1])),
        "decisions": len(decisions),
        "alarm_percent": round(100 * float(decisions.alarm.mean()), 3),
        "highest_score": round(float(decisions.score.max()), 2),
        "alerts": {kind: kinds.count(kind) for kind in dict.fromkeys(kinds)},
    }


def _summary(job: BacktestJob, backtest: Backtest, most: int = 5) -> str:
    lives, decisions = backtest.lives(), backtest.decisions
    alerts = {0: "no alert", 1: "1 alert"}.get(len(lives), f"{len(lives):,} alerts")
    lines = [f"{job.source}: {len(decisions):,} windows scored, {alerts}, {decisions.alarm.mean():.1%} in alarm"]
    shown = sorted(sorted(lives, key=lambda life: life[0].kind != "anomaly")[:most], key=lambda life: life[0].moment)
    lines += [f"  {life[0].time}  {life[0].summary}" for life in shown]
    return "\n".join(lines + [f"  and {len(lives) - most:,} more"] * (len(lives) > most))
