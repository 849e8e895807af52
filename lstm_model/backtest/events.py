"""Read a list of known faults and failures, as people keep it in a spreadsheet."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import UTC
from pathlib import Path
from unicodedata import normalize
from zoneinfo import ZoneInfo

import numpy as np

from forefault import arrays
from forefault.errors import ForefaultError
from forefault.settings import Settings
from forefault.settings.inputs import TableSettings
from forefault.spreadsheets import blaming, read_sheets
from forefault.tables.formats import vocabulary
from forefault.tables.formats.header import HEAD_ROWS
from forefault.tables.formats.table import listed
from forefault.tables.layouts.dates import NO_TIME, TimeReader
from forefault.times import DAY, WEEK
from forefault.values import zones
from lstm_model.backtest.evaluation import Event

_TIMES = {
    "start": ("start", "start time", "start date", "from", "begin", "onset"),
    "end": ("end", "end time", "end date", "until", "to", "repaired"),
    "failure": ("failure", "failure time", "failure date", "failed", "date", "timestamp"),
}
_FIELDS = _TIMES | {
    "clock": ("time",),
    "subject": ("case", "file", "asset", "machine", "equipment"),
    "kind": ("kind", "type"),
    "note": ("note", "description", "comment", "reason"),
}
_IGNORED = {"ignore", "ignored", "maintenance"}
_BEFORE_FAILURE = WEEK
_DATE_ALONE = re.compile(r"\d{1,4}[-./ ]+\w{1,9}[-./ ]+\d{1,4}|[A-Za-z]+ \d+,? \d{4}|\d{5}|\d{8}")


def read_events(path: Path, settings: Settings) -> list[Event]:
    records = read_records(path, _FIELDS)
    for _, record in records:
        if clock := record.get("clock"):
            record["failure"] = f"{record.get('failure', '')} {clock}".strip()
    cells = [(line, field, record[field]) for line, record in records for field in _TIMES if record.get(field)]
    moments = parse_times([text for _, _, text in cells], settings, path) if cells else []
    times: dict[int, dict[str, int]] = {line: {} for line, _ in records}
    for (line, field, text), moment in zip(cells, moments, strict=True):
        if moment is None:
            raise ForefaultError(
                f"{path}, line {line}: {field} is {text!r}, which is not a time. Write it as 2026-11-17 08:30."
            )
        times[line][field] = moment
    return [_event(times[line], record, f"{path}, line {line}") for line, record in records]


def _event(times: dict[str, int], record: dict[str, str], where: str) -> Event:
    failure = times.get("failure")
    closing = "end" if "end" in times else "failure"
    if closing not in times or ("start" not in times and failure is None):
        raise ForefaultError(f"{where}: an event needs a failure time, or a start and an end. Name the columns so.")
    # An event that ends on a date lasts through that day.
    end = times[closing] + (DAY - 1 if _DATE_ALONE.fullmatch(record[closing]) else 0)
    start = times.get("start", (failure or 0) - _BEFORE_FAILURE)
    if end < start:
        raise ForefaultError(f"{where}: the event ends before it starts. Check the order of its times.")
    ignored = normalize("NFKC", record.get("kind", "")).rstrip(".").lower() in _IGNORED
    return Event(start, end, failure, ignored, record.get("subject") or None, record.get("note", ""))


# Small lists that people keep in spreadsheets, such as events, as records of text.


def read_records(
    path: Path, fields: Mapping[str, Sequence[str]], required: Sequence[str] = ()
) -> list[tuple[int, dict[str, str]]]:
    """The rows below a header, each with its number. `fields` gives each field's possible headings, best first."""
    for rows in read_sheets(path).values():
        headers = [_columns(row, fields) for row in rows[:HEAD_ROWS]]
        fitting = [number for number, columns in enumerate(headers) if columns and set(required) <= set(columns)]
        if fitting:
            top = max(fitting, key=lambda number: len(headers[number]))
            numbered = enumerate(rows[top + 1 :], top + 2)
            records = [
                (n, {name: row[at] for name, at in headers[top].items()}) for n, row in numbered if row != rows[top]
            ]
            return [(number, record) for number, record in records if any(record.values())]
    with blaming(path):
        raise ValueError(f"no header names the columns {listed([fields[name][0] for name in required or fields])}")


def parse_times(texts: Sequence[str], settings: Settings, where: object) -> list[int | None]:
    """Times in any spelling that recordings may have. None where there is none. A repeated hour is its first pass."""
    with blaming(where):
        reader = TimeReader(TableSettings(date_order=settings.tables.date_order), settings.timezone, lambda: None)
        moments = reader.read(arrays.from_texts(texts))
        zone = ZoneInfo(settings.timezone) if settings.timezone else UTC
        local = np.flatnonzero(moments.local & (moments.times != NO_TIME))
        moments.times[local] = zones.first_pass(moments.times[local], zone)
    return [None if time == NO_TIME else time for time in moments.times.tolist()]


def _columns(row: list[str], fields: Mapping[str, Sequence[str]]) -> dict[str, int]:
    keys = [vocabulary.key(cell) for cell in row]
    wanted = {name: [vocabulary.key(heading) for heading in reversed(headings)] for name, headings in fields.items()}
    return {name: keys.index(key) for name, own in wanted.items() for key in own if key in keys}
