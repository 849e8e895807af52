"""InfluxDB's exports, in which a measurement, tags and a field together name a series."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from forefault import arrays
from forefault.tables.formats.table import Chunk, Header
from forefault.tables.layouts.columns import Column, Unassigned

Distinct = Callable[[list[str]], set[tuple[str, ...]]]
"""The different rows that some columns have in the whole table."""

MEASUREMENT, FIELD, PLAIN_FIELD = "_measurement", "_field", "value"
_BOOKKEEPING = ("", "result", "table", "_start", "_stop")
_SELDOM_THE_ASSET = ("host", "topic", MEASUREMENT)
_RESULTS = (PLAIN_FIELD, "mean", "median", "last", "first", "min", "max")
_TAG = re.compile(r"((?:\\.|[^\\,=])+)=((?:\\.|[^\\,])*)")


def is_influx(columns: Unassigned) -> bool:
    """Whether these are InfluxDB's columns. If so, its bookkeeping columns are marked as taken."""
    found = any(column.name in ("_time", FIELD) for column in columns.all)
    if found:
        columns.take(*(column for column in columns.left if column.name in _BOOKKEEPING))
    return found


def as_flux(chunk: Chunk) -> Chunk:
    """Give the answer to an InfluxQL query the columns that Flux would. Any other chunk stays as it is."""
    names = chunk.header.names if chunk.header.kind == "table" else ()
    if names[:3] == ("name", "tags", "time"):
        columns = {"_time": chunk.columns[2], MEASUREMENT: chunk.columns[0], **_tags(chunk.columns[1])}
    elif names[:2] == ("name", "time") and pa.types.is_integer(chunk.columns[1].type):
        columns = {"_time": chunk.columns[1], MEASUREMENT: chunk.columns[0]}
    else:
        return chunk
    fields = dict(list(zip(names, chunk.columns, strict=True))[names.index("time") + 1 :])
    numbers = [name for name, cells in fields.items() if name in _RESULTS or arrays.is_number(cells)]
    if len(numbers) == 1 and numbers[0] in _RESULTS:
        fields |= {
            "_value": fields.pop(numbers[0]),
            FIELD: arrays.repeated([PLAIN_FIELD], np.zeros(len(chunk), np.int64)),
        }
    columns |= fields
    return Chunk(Header(tuple(columns)), list(columns.values()), chunk.first_row, chunk.decimal)


def _tags(cells: pa.Array) -> dict[str, pa.Array]:
    """A column for each key in cells such as `area=north,pump=7`."""
    codes, texts = arrays.distinct(cells)
    pairs = [{key: re.sub(r"\\(.)", r"\1", value) for key, value in _TAG.findall(text)} for text in texts]
    keys = Header(tuple(dict.fromkeys(key for own in pairs for key in own))).names
    return {key: arrays.repeated([own.get(key, "") for own in pairs], codes) for key in keys}


def asset_tags(sensor: list[str], columns: Unassigned, distinct: Distinct) -> list[Column]:
    """The tags in which one sensor's series differ. `sensor` has the columns that name it, in a long table."""
    tags = [one for one in columns.left if sensor or one.is_names or pa.types.is_dictionary(one.cells.type)]
    tags = [one for one in tags if one.key != "quality"]
    tags.sort(key=lambda column: column.name in _SELDOM_THE_ASSET)
    names = [*sensor, *(column.name for column in tags)]
    series = distinct(names) if tags else set()
    if sensor == [FIELD]:  # Telegraf's OPC UA input gives each node this field, whichever machine it is on.
        series = {one for one in series if one[0].casefold() != "quality"}
    chosen = list(range(len(sensor)))
    if sensor == [FIELD] and MEASUREMENT in names and all(one[0] == PLAIN_FIELD for one in series):
        chosen.append(names.index(MEASUREMENT))

    def apart(*more: int) -> int:
        return len({tuple(one[place] for place in (*chosen, *more)) for one in series})

    found = []
    for place, tag in enumerate(tags, len(sensor)):
        if apart(place) > apart():
            chosen.append(place)
            found.append(tag)
    return found
