"""The alert log as text, CSV and JSON."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import msgspec

from daemon.operator.log import Performance, Rate
from daemon.operator.sheets import SHEETS
from forefault.display import counted, heading, rough, table
from forefault.names import spreadsheet_cell
from forefault.times import WEEK, format_time

OFFENDERS_SHOWN = 10


@dataclass(frozen=True)
class Listing:
    sheet: str  # A key of `SHEETS`.
    entries: Sequence[Any]
    figures: Performance | None  # The lists of alerts come with them.

    def write_csv(self, out: TextIO) -> None:
        sheet, writer = SHEETS[self.sheet], csv.writer(out)
        writer.writerow(sheet.columns)
        for record in map(sheet.record, self.entries):
            writer.writerow([_cell(record[column]) for column in sheet.columns])

    def as_json(self) -> bytes:
        records = list(map(SHEETS[self.sheet].record, self.entries))
        figures = _figures_json(self.figures) if self.figures else {}
        return msgspec.json.encode({"format": 1, self.sheet: records, **figures})

    def as_text(self, limit: int, timezone: str | None) -> Iterator[str]:
        sheet = SHEETS[self.sheet]
        if len(self.entries) > limit:
            yield f"The latest {limit:,} of {len(self.entries):,}. --limit shows more, and --csv all."
        if self.entries:
            lines = (sheet.line(entry, timezone) for entry in self.entries[-limit:])
            yield table(sheet.titles, lines, coloured="severity") + "\n" * bool(self.figures)
        if self.figures:
            yield from _figures_text(self.figures)
        elif not self.entries:
            yield f"No {self.sheet}."


def _figures_json(figures: Performance) -> dict[str, Any]:
    standing = [
        {"id": one.alert.id, "asset": one.asset.name, "kind": one.alert.kind, "since": format_time(one.alert.since)}
        for one in figures.standing
    ]
    offenders = [{"asset": asset, **_rate_json(rate)} for asset, rate in figures.offenders]
    return {"rate": _rate_json(figures.overall), "offenders": offenders, "standing": standing}


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return spreadsheet_cell(value) if isinstance(value, str) else value


def _rate_json(rate: Rate) -> dict[str, Any]:
    return {"alerts": rate.alerts, "kinds": rate.kinds, "asset_weeks": rate.watched / WEEK, "weekly": rate.weekly}


def _kinds(kinds: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items(), key=lambda pair: -pair[1]))


def _figures_text(figures: Performance) -> Iterator[str]:
    overall = figures.overall
    total = f"{counted(overall.alerts, 'alert')} ({_kinds(overall.kinds)})" if overall.alerts else "No alerts"
    if overall.weekly is None:
        yield f"{total}. The assets were watched for too short a time to give a rate."
    else:
        yield f"{total} in {overall.watched / WEEK:,.2f} asset-weeks: {overall.weekly:.2f} an asset-week."
    if figures.offenders:
        yield heading("Worst offenders")
        lines = [
            (
                asset,
                f"{rate.alerts:,}",
                f"{rate.alerts / overall.alerts:.0%}",
                "-" if rate.weekly is None else f"{rate.weekly:.2f}",
                _kinds(rate.kinds),
            )
            for asset, rate in figures.offenders[:OFFENDERS_SHOWN]
        ]
        yield table(("asset", "alerts", "share", "a week", "kinds"), lines)
    if not figures.standing:
        yield "\nNo alert has been standing for over 24 hours."
        return
    yield heading("Standing over 24 hours")
    stale = [
        (one.alert.id, one.asset.name, one.alert.kind, rough(one.age), "yes" if one.alert.acknowledged else "no")
        for one in figures.standing
    ]
    yield table(("id", "asset", "kind", "for", "acknowledged"), stale)
