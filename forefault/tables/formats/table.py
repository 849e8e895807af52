"""The one shape that every file format is brought to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from forefault.readings import Times
from forefault.spreadsheets import MOST_COLUMNS
from forefault.tables.formats.notes import Notes
from forefault.values.numbers import decimal_mark


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    units: tuple[str, ...] = ()  # From a row below the names, if there is one.
    groups: tuple[str, ...] = ()  # From a row above them.
    captions: tuple[str, ...] = ()  # All that stands between each name and its first cell.
    preamble: tuple[str, ...] = ()  # The lines above the names.
    # JSON records are read as messages are. messages: a column a key. readings: the columns of `records.READINGS`.
    kind: Literal["table", "messages", "readings"] = "table"

    def __post_init__(self) -> None:
        if len(self.names) > MOST_COLUMNS:
            raise ValueError(f"more than the limit of {MOST_COLUMNS:,} columns")


@dataclass(frozen=True)
class Chunk:
    """Some rows. A column's type may differ from one chunk to the next, and so may the header."""

    header: Header
    columns: list[pa.Array]
    first_row: int  # As the user would count.
    decimal: str | None = None
    rows: Times | None = None  # From the first, where one record has made several rows.

    def __len__(self) -> int:
        return len(self.columns[0])

    def row(self, at: int) -> str:
        return f"row {self.first_row + (at if self.rows is None else self.rows[at])}"


@dataclass(frozen=True)
class RawTable:
    chunks: Callable[[Notes], Iterator[Chunk]]  # Each call reads from the start.
    sheet: str | None = None


class NoTable(ValueError):
    """Nothing here looks like readings. In a workbook, another sheet may."""


def decimal_in(values: Iterable[Any], chosen: str | None) -> str | None:
    """The decimal mark of numbers that were stored as text."""
    if chosen:
        return "." if chosen == "point" else ","
    return decimal_mark((value for value in values if isinstance(value, str)), None)
