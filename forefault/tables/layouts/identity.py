"""Find the columns that say which machine or probe a row is of, whatever their headings, so that none are blended."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from forefault.tables.formats import arrays, vocabulary
from forefault.tables.formats.table import Chunk
from forefault.tables.layouts.columns import Column, places, row_codes
from forefault.values import keys
from forefault.values.quality import grades_others

_MOST_PAIRED = 8  # Columns.


def identifying_columns(
    times: tuple[int, ...], known: tuple[int, ...], columns: list[Column], chunk: Chunk, *, long: bool
) -> list[Column]:
    """Those that tell rows apart beyond the `known` ones: none, one, or two that do so together."""
    others = (*vocabulary.REMARKS, *vocabulary.PARTS_OF_TIME)
    left = [one for one in columns if one.key not in others and not vocabulary.names_label(one.name)]
    found = _parting_equal_times(times + known, left, chunk)
    found = found or [one for one in left if _identifies(one) and _takes_turns(one, known, chunk)][:1]
    return (
        found
        if long or not found or _share_a_sensor(found, [one for one in columns if one not in found], chunk)
        else []
    )


def _identifies(column: Column) -> bool:
    if column.is_names:
        return True
    is_named_so = column.key in keys.PART or keys.is_identifier(column.name) or keys.is_numbered(column.name)
    return is_named_so and column.is_whole and (column.key == "unit" or not keys.is_passing(column.name))


def _different(chunk: Chunk, *columns: int) -> int:
    return int(np.count_nonzero(np.bincount(row_codes(chunk, columns)[0])))


def determines(one: Column, other: Column, chunk: Chunk) -> bool:
    return _different(chunk, one.place) == _different(chunk, one.place, other.place)


def parts_equal_times(own: tuple[int, ...], column: Column, chunk: Chunk) -> bool:
    return _different(chunk, *own) <= 0.8 * _different(chunk, *own, column.place)


def _parting_equal_times(own: tuple[int, ...], columns: list[Column], chunk: Chunk) -> list[Column]:
    """Where times repeat, the columns that tell those rows apart."""
    times, rows = chunk.columns[own[0]], len(chunk)
    if not columns or (not arrays.is_text(times) and (np.diff(arrays.to_numpy(times)) > 0).all()):
        return []
    if (moments := _different(chunk, *own)) > 0.8 * rows:
        return []

    def has_few_values(column: Column) -> bool:
        # A whole-numbered sensor tells rows apart too, but it has more values than rows share a time.
        most = (rows if rows <= 10 else rows / 2) if _identifies(column) else min(rows / 2, 1.2 * rows / moments)
        return 1 < _different(chunk, column.place) <= most

    few = [column for column in columns if column.is_whole and not column.is_state and has_few_values(column)]
    few.sort(key=lambda column: not _identifies(column))
    choices = [*combinations(few, 1), *combinations(list(filter(_identifies, few))[:_MOST_PAIRED], 2)]
    return next((list(one) for one in choices if _different(chunk, *own, *places(one)) > 0.95 * rows), [])


def _takes_turns(column: Column, known: tuple[int, ...], chunk: Chunk) -> bool:
    """Machines with clocks of their own follow one another row by row. A mode or a state lasts."""
    if column.is_dated or column.is_clock or column.is_state or column.share_filled < 1:
        return False
    if column.is_names and (keys.is_passing(column.name) or grades_others("status", column.distinct)):
        return False
    names, series = row_codes(chunk, (column.place,))[0], row_codes(chunk, known)[0]
    changes = np.count_nonzero(np.diff(names[series.argsort(kind="stable")]))
    # A heading that says so needs fewer turns to be believed.
    turns = 1 if column.key in keys.PART or (column.is_names and keys.is_identifier(column.name)) else 3
    return bool(changes > max(len(chunk) / 3, turns * _different(chunk, *known, column.place)))


def _share_a_sensor(found: list[Column], sensors: list[Column], chunk: Chunk) -> bool:
    """Unlike a record type, under which each row fills the columns of its own sensors."""
    codes = row_codes(chunk, places(found))[0]
    return any(len(np.unique(codes[one.filled])) > 1 for one in sensors if one.numbers)
