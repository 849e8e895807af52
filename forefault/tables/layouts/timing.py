"""Which columns tell the time, and what the file says of its zone and of the order of its dates."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

import numpy as np
import pyarrow as pa

from forefault.settings.inputs import DateOrder, TableSettings
from forefault.tables.formats import vocabulary
from forefault.tables.formats.table import Header, NoTable, listed, quoted
from forefault.tables.layouts.columns import Column, Unassigned, places
from forefault.values import keys
from forefault.values.times import has_date, is_clock, is_counter, stated_order, time_unit
from forefault.values.zones import stated_zone

ClockForm = Literal["text", "days", "hours", "minutes", "seconds", "ms", "h.mm", "hhmm", "hhmmss", "day of year"]
Clock = list[tuple[Column, ClockForm]]
_SURELY_TIME = ("timestamp", "datetime", "tstamp", "unixtime", "timems")
_ABOUT_THE_ZONE = re.compile(r"(?i)time[ _]?zone|zeitzone|fuseau|\btz\b|\btimes(tamps)?\b.* in\b|(utc|gmt)[ _]offset")
_ABOUT_THE_START = re.compile(r"(?i)\W*(?:start(?:ed|[ _]?(?:time|date))?|begin|date|datum|time|zeit)\W+(\d.*)")


@dataclass(frozen=True)
class Timing:
    date: tuple[int, ...]  # One column with the date and perhaps the time, or the year's with the month's and day's.
    clock: tuple[tuple[int, ClockForm], ...] = ()  # What is to be added to it.
    witness: int | None = None  # The same time as a number, whatever the date's spelling.
    zone: int | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return (*self.date, *(place for place, _ in self.clock))

    def _headings(self, header: Header) -> list[str]:
        return [row[at] for row in (header.names, header.captions) if row for at in self.columns]

    def stated_zone(self, header: Header, configured: str | None) -> tzinfo | None:
        about = [line for line in header.preamble if _ABOUT_THE_ZONE.search(line)]
        about = [
            re.sub(r"(?i)(utc|gmt)[ _]offset\W*?\s*(?=[-+]?\d)([-+]?)", lambda found: f"UTC{found[2] or '+'}", line)
            for line in about
        ]
        return next(filter(None, (stated_zone(text, configured) for text in self._headings(header) + about)), None)

    def stated_order(self, header: Header) -> DateOrder | None:
        return next(filter(None, map(stated_order, [*self._headings(header), *header.preamble])), None)


def unread_zone(header: Header) -> str | None:
    return next(filter(_ABOUT_THE_ZONE.search, header.preamble), None)


def stated_start(header: Header) -> str | None:
    """When a recording began whose rows count from its start."""
    said = [found[1] for line in header.preamble if (found := _ABOUT_THE_START.fullmatch(line))]
    date, clock = next(filter(has_date, said), ""), next(filter(is_clock, said), "")
    return date if ":" in date else f"{date} {clock}" if date and clock else None


def _counts_time(column: Column) -> bool:
    return bool(column.numbers) and time_unit(float(np.median(column.numbers))) is not None


def _clock_form(column: Column) -> ClockForm | None:
    """How a column holds the time of day, if it does."""
    if column.is_clock:
        return "text"
    if column.key not in vocabulary.CLOCK or column.is_dated or not (numbers := column.numbers) or min(numbers) < 0:
        return None
    most = max(numbers)
    if not column.is_whole:
        minutes = {round(number % 1 * 100, 3) for number in numbers}
        is_dotted = minutes <= set(range(60)) and not minutes <= {0, 25, 50}
        return "days" if most <= 1 else None if most > 24 else "h.mm" if is_dotted else "hours"
    if most <= 24 and not column.key.startswith("h"):
        return "hours"
    if most <= 240_000 and all(number % 100 < 60 and number % 10_000 < 6000 for number in numbers):
        return "hhmm" if most <= 2400 and column.key != "hhmmss" else "hhmmss"
    return "seconds" if most <= 86_400 else None


def single_timing(columns: Unassigned, settings: TableSettings) -> Timing:
    has_pattern = "%" in (settings.time_format or "")
    date, clock = _date(columns, settings)
    columns.take(*date, *(column for column, _ in clock))
    if all(form == "day of year" for _, form in clock) and (beside := _clock(columns, has_pattern=has_pattern)):
        is_unread = has_pattern and not (date[0].is_dated or _counts_time(date[0]))
        clock += beside if clock or len(date) > 1 or is_unread or date[0].lacks_clock else []
    if clock:
        extra = columns.named(vocabulary.MILLISECONDS, lambda one: one.is_whole and max(one.numbers, default=0) < 1000)
        clock += [(column, "ms") for column in extra[:1]]
    columns.take(*(column for column, _ in clock))
    others = columns.named((*vocabulary.TIME, *vocabulary.OTHER_TIMES))
    others = [one for one in others if one.is_dated or one.key in _SURELY_TIME or _in_this_age(one)]
    columns.take(*others)
    witness = next((one.place for one in others if not one.is_dated and one.numbers), None)
    zone = columns.take_named(
        vocabulary.ZONE, lambda one: one.is_names and (one.key != "offset" or "utc" in one.name.lower())
    )
    return Timing(places(date), tuple((one.place, form) for one, form in clock), witness, zone.place if zone else None)


def _date(columns: Unassigned, settings: TableSettings) -> tuple[list[Column], Clock]:
    """The columns with the date, and any that were found on the way to add to it."""
    year, month, day = (columns.named(names, lambda one: bool(one.numbers))[:1] for names in keys.CALENDAR[:3])
    ordinal = columns.named(keys.DAY_OF_YEAR)[:1] or (day if not month else [])
    chosen = columns.take_chosen(settings.time_column, "time_column")
    if year and chosen in (None, *year) and not any(one.is_dated or _in_this_age(one) for one in columns.left):
        if month and day:
            return year + month + day, []
        if ordinal:
            return year, [(ordinal[0], "day of year")]
    time = chosen or _best(columns, settings)
    if time.is_clock or (_clock_form(time) and not _counts_time(time) and any(one.is_dated for one in columns.left)):
        return [_date_for(time, columns)], [(time, _clock_form(time) or "text")]
    return [time], []


def _clock(columns: Unassigned, *, has_pattern: bool) -> Clock:
    """The columns that could hold the time of day."""
    found = columns.named(vocabulary.TIME, lambda one: bool(_clock_form(one)))
    found = found or [one for one in columns.left if one.is_clock] or columns.named(vocabulary.CLOCK * has_pattern)
    if found:
        return [(found[0], _clock_form(found[0]) or "text")]
    parts = (columns.named(names, lambda one: 0 <= max(one.numbers, default=-1) <= 2400) for names in keys.CALENDAR[3:])
    hour_first = [found[0] for found in itertools.takewhile(bool, parts)]
    forms: list[ClockForm] = [
        "hhmm" if hour_first and max(hour_first[0].numbers) > 24 else "hours",
        "minutes",
        "seconds",
    ]
    return list(zip(hour_first, forms, strict=False))


def _in_this_age(column: Column) -> bool:
    return (len(column.key) > 2 or column.key == "ts") and _counts_time(column) and column.numbers[0] > 1e8


def _best(columns: Unassigned, settings: TableSettings) -> Column:
    named = columns.named(vocabulary.TIME)
    if named and pa.types.is_timestamp(named[0].cells.type) and len(named) == 1:
        return named[0]
    clocks = [one for one in named if _clock_form(one)]
    found = (
        [one for one in named if one.is_dated or (one not in clocks and _counts_time(one))]
        or [one for one in named if settings.time_format and (one.key not in vocabulary.CLOCK or len(named) == 1)]
        or [one for one in columns.left if one.is_dated]
        or [one for one in columns.left[:1] if _in_this_age(one) or (not one.key and _counts_time(one))]
        or named
    )
    if not found:
        raise NoTable(
            f"none of the columns {listed([one.name for one in columns.all])} holds times. Set tables.time_column"
        )
    if not found[0].is_dated and (text := next((one for one in found if one.is_dated and not one.lacks_clock), None)):
        found = [text] if is_counter(found[0].numbers[0], text.sample[0]) else found
    # A full time beats a date alone, and the better name decides between equals.
    best = min(found, key=lambda one: one.is_dated and one.lacks_clock and not clocks)
    # Of `Local Time` and `UTC Time`, the one that needs no zone.
    return next((one for one in found if one.key == best.key and "utc" in one.name.lower()), best)


def _date_for(clock: Column, columns: Unassigned) -> Column:
    date = next((one for one in columns.left if one.is_dated), None)
    date = date or next(iter(columns.named(vocabulary.DATES, lambda one: bool(one.sample))), None)
    if date is None:
        raise NoTable(f"the column {quoted(clock.name)} has times of day, but no column has their date. Add one")
    return date


def paired_timings(columns: Unassigned) -> list[tuple[Timing, Column, list[Column]]]:
    """Where columns of times and of values take turns: each time, with the columns up to the next."""
    found: list[tuple[Timing, Column, list[Column]]] = []
    for column in columns.all:
        if column.is_dated:
            found.append((Timing((column.place,)), column, []))
        elif not found:
            if column.name or column.sample:
                return []
        elif not pa.types.is_null(column.cells.type) and (column.is_numeric or column.sample):
            found[-1][2].append(column)
    if len(found) < 2 or not all(beside for _, _, beside in found):
        return []
    alike = len({time.key.rstrip("0123456789") for _, time, _ in found}) == 1
    return found if alike or all(_belong_together(time, beside[0]) for _, time, beside in found) else []


def _belong_together(time: Column, value: Column) -> bool:
    """Whether a value column is named for the time column before it. A sensor after `last service` is not."""
    tag = re.sub("(time|timestamp|zeit)$", "", time.key)
    return value.key in ("", *vocabulary.VALUE[:-1]) or (tag not in ("", time.key) and value.key.startswith(tag))
