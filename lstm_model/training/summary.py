"""What `train` prints about each new model."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

import msgspec

from forefault.display import counted, local_time, rough, table
from forefault.pipeline.alerts.wording import listed
from forefault.settings import AssetSettings
from forefault.text import printable
from forefault.times import format_duration, format_time
from lstm_model.grades import SensorGrade
from lstm_model.model import Model
from lstm_model.training.findings import training_findings

_TITLES = ("sensor", "role", "data", "usable", "gaps", "at once", "as wear", "notes")


def as_text(asset: str, model: Model, settings: AssetSettings, duplicates: int) -> str:
    grades, zone = model.description.grades, settings.timezone
    first, last = (local_time(moment, zone) for moment in model.period_trained)
    lines = [
        f"{asset}: model {model.version}, from {rough(grades.usable)} of usable data between {first} and {last}",
        f"  One row every {format_duration(model.layout.period)}; {counted(duplicates, 'repeated reading')} dropped.",
    ]
    for episode in grades.episodes:
        start, end = (local_time(moment, zone) for moment in episode.period)
        lines.append(f"  Left out {start} to {end}: {episode.sensor} did what it does nowhere else, as in a fault.")
    if stop := model.layout.stop_under(settings):
        signs = [f"{sign.sensor} is at most {sign.level:g}" for sign in stop.signs if sign.drive]
        how = listed(signs) if len(signs) < 3 else f"most of these hold: {listed(signs)}"
        how = "most of its sensors fall to nearly nothing" if stop.fewest > 2 else how
        lines.append(f"  Stopped when {how}; it then settles for {format_duration(stop.settle)}.")
    if model.expectation.networks:
        helped = f", and sharpens {listed(_helped(model), 6)}" if _helped(model) else ""
        lines.append(f"  The {model.description.settings.architecture} gives each sensor's σ{helped}.")
    lines.append("  Each sensor's role, the state of its data, and the least offset that it notices:")
    cells = [_cells(grade, settings.sensor(grade.name).unit or model.units.get(grade.name)) for grade in grades.sensors]
    verdict = [f"  Verdict: {grades.verdict}.", *(f"    {advice}" for advice in grades.advice)]
    return "\n".join([*map(printable, lines), textwrap.indent(table(_TITLES, cells), "  "), *map(printable, verdict)])


def as_json(asset: str, model: Model, settings: AssetSettings, duplicates: int) -> str:
    grades = model.description.grades
    first, last = map(format_time, model.period_trained)
    episodes = [
        {"from": format_time(one.period[0]), "until": format_time(one.period[1]), "sensor": one.sensor}
        for one in grades.episodes
    ]
    report = {
        "asset": asset,
        "model": model.version,
        "from": first,
        "until": last,
        "usable_ms": grades.usable,
        "period_ms": model.layout.period,
        "duplicates": duplicates,
        "sensors": grades.sensors,
        "left_out": episodes,
        "network_sharpens": _helped(model),
        "stop": model.layout.stop_under(settings),
        "verdict": grades.verdict,
        "advice": grades.advice,
        "cautions": list(cautions(model)),
    }
    return msgspec.json.encode(report).decode()


def cautions(model: Model) -> Iterator[str]:
    yield from model.description.grades.cautions
    # A network that overfits or adds nothing is not used. One that was unstable may have had more to give.
    unstable = ("exploding-gradients", "vanishing-gradients")
    yield from (str(finding) for finding in training_findings(model.record) if finding.code in unstable)


def _helped(model: Model) -> list[str]:
    used = model.expectation.trust.gain[: len(model.layout.sensors)] > 0
    scored = {grade.name for grade in model.description.grades.sensors if grade.role == "scored"}
    return [name for name, helped in zip(model.layout.names, used, strict=True) if helped and name in scored]


def _cells(grade: SensorGrade, unit: str | None) -> list[str]:
    gaps = f"{grade.gaps}, longest {rough(grade.longest_gap)}" if grade.gaps else "0"
    sign = {"high": "+", "low": "−"}.get(grade.direction or "", "±")
    offsets = [
        "-" if offset is None else f"{sign}{float(f'{offset:.2g}'):g} {unit or ''}".strip()
        for offset in (grade.step_noticed, grade.wear_noticed)
    ]
    role = {"both": "both ways", "high": "high", "low": "low", None: grade.role}[grade.direction]
    return [grade.name, role, grade.grade, rough(grade.usable), gaps, *offsets, "; ".join(grade.notes)]
