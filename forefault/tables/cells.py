"""Small lists that people keep in spreadsheets, such as events, as records of text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from forefault.settings import Settings
from forefault.settings.tables import TableSettings
from forefault.spreadsheets import blaming, read_sheets
from forefault.tables.formats import arrays, vocabulary
from forefault.tables.formats.header import HEAD_ROWS
from forefault.tables.formats.notes import listed
from forefault.tables.layouts.dates import NO_TIME, TimeReader
from forefault.values import zones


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
