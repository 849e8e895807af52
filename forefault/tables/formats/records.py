"""JSON Lines, and a JSON list of the same objects. Each record is read as the same MQTT message would be."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from forefault import arrays
from forefault.readings import BAD, Times
from forefault.settings import Settings
from forefault.tables.formats.table import Chunk, Header, Notes, decimal_in, quoted
from forefault.values import gateways, keys
from forefault.values.fields import MOST_LABELS, Fields, Hints, Options, Reason, Refused
from forefault.values.flattening import Around, Flattener
from forefault.values.quality import only_these
from forefault.values.roles import SCALARS, is_one_value, roles_of

LARGEST_LIST = 128 << 20
READINGS = ("time", "tag", "value", "unit", "asset", "part")
"""The first columns of a chunk of readings. The labels and marks of its records follow."""
_ASSET, _PART = "\0asset", "\0part"  # No key of a record is like them.
_CHUNK_CELLS = 2_000_000
_RECORDS_AT_ONCE = 20_000
Record = dict[str, Any]


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # Slower, but it takes the bare NaN that Python and many gateways write.


def records_in_lines(blocks: Iterator[str], notes: Notes) -> Iterator[list[Record]]:
    """One record a line. An empty or broken line gives an empty one, so that the count of rows holds."""
    number = broken = 0
    for block in blocks:
        records = []
        for line in block.removesuffix("\n").split("\n"):
            number += 1
            try:
                record = _decode(line) if line.strip() else {}
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                broken, record = broken + 1, {}
                notes.count("Skipped {} without a JSON object", "row", 1, f"row {number}")
            records.append(record)
        if 2 * broken > number:
            raise ValueError("most lines are not JSON objects. Write one object a line, or one list of objects")
        yield records


def records_in_list(data: bytes) -> Iterator[list[Record]]:
    try:
        records = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not valid JSON ({error})") from None
    # Home Assistant's history service answers with one list for each entity.
    records = [record for item in records for record in (item if isinstance(item, list) else [item])]
    if not all(isinstance(record, dict) for record in records):
        raise ValueError("a JSON list must hold objects, each with a time and its readings")
    yield records


class RecordReader:
    def __init__(self, settings: Settings, notes: Notes) -> None:
        tables = self._settings = settings.tables
        limits = msgspec.structs.replace(settings.limits, values=tables.max_values)
        quality = only_these(tables.good_quality) if tables.good_quality else "auto"
        self._options = Options(quality, tuple(filter(None, [tables.asset_column])), limits, keys.NAME + keys.KIND)
        self._notes, self._hints = notes, Hints()
        self._names: dict[str, None] = {}
        self._labels = dict.fromkeys((_ASSET, _PART))
        self._number, self._decimal = 1, decimal_in((), tables.decimal)
        self._as_messages: bool | None = None

    def chunks(self, batches: Iterable[list[Record]]) -> Iterator[Chunk]:
        try:
            for records in batches:
                for start in range(0, len(records), _RECORDS_AT_ONCE):
                    yield from self._chunks(records[start : start + _RECORDS_AT_ONCE])
        except Refused as refusal:
            raise ValueError(str(refusal)) from None

    def _chunks(self, records: list[Record]) -> Iterator[Chunk]:
        samples = [record for record in dict(zip(map(tuple, records), records, strict=True)).values() if record]
        if not samples:
            self._number += len(records)
            return
        if self._as_messages is None:
            # Where the settings name the columns, or no key is known to be the time, the records are a table's rows.
            chosen, roles = self._settings, roles_of(samples[0], ())
            is_free = not (chosen.tag_column or chosen.value_column or chosen.quality_column or chosen.time_format)
            is_free = is_free and chosen.time_column in (None, *roles.times[:1])
            self._as_messages = is_free and any(any(self._read([one], {}).times) for one in samples[:20])
        is_rows = not (self._as_messages and any(map(_is_more_than_a_row, samples)))
        step = _CHUNK_CELLS // len(set(itertools.chain(self._names, *samples))) + 1
        for start in range(0, len(records), step):
            part = records[start : start + step]
            columns = _columns(part, "", self._options.limits.nesting) if is_rows else None
            if columns is None and self._as_messages:
                yield from self._readings(part)
            elif columns := columns or _columns(list(map(self._flattened, part)), "", 1):
                yield self._rows(columns, len(part))
            self._number += len(part)

    def _flattened(self, record: Record) -> Record:
        fields = Fields("json")
        for key, value in record.items():
            Flattener(fields, self._options, self._hints).add(value, key, Around(), 2)
        return {
            name: BAD if type(one) is Reason else one for name, one in zip(fields.names, fields.values, strict=True)
        }

    def _rows(self, columns: dict[str, list[Any]], count: int) -> Chunk:
        self._names |= dict.fromkeys(columns)
        header = Header(tuple(self._names), kind="messages" if self._as_messages else "table")
        self._decimal = self._decimal or decimal_in(itertools.chain(*(cells[:200] for cells in columns.values())), None)
        cells = [arrays.column_of(columns.get(name) or [None] * count) for name in self._names]
        return Chunk(header, cells, self._number, self._decimal)

    def _read(self, records: list[Record], hints: Hints) -> Fields:
        """One record in any format, or several plain ones."""
        if len(records) == 1:
            return gateways.read_document(records[0], "auto", self._options, hints, None)
        Flattener(fields := Fields("json"), self._options, hints).add_messages(records)
        return fields

    def _readings(self, records: list[Record]) -> Iterator[Chunk]:
        """Records as a long table, with one row for each value."""
        whole, rows = Fields("json", label_of=[], labels=[]), list[int]()
        for number, run in _runs(records):
            fields = self._read(run, self._hints)
            for reason, (detail, count) in fields.notes.items():
                example = f"row {self._number + number}, {detail}"
                self._notes.count(f"Left out {{}} as {reason}", "value", count, example)
            if count := len(fields.names):
                rows += [number + at * len(run) // count for at in range(count)]
                self._label(fields)
                places = [len(whole.labels) + at for at in fields.label_of or [0] * count]
                whole.add_columns(fields.names, fields.values, fields.times, places, fields.units)
                whole.labels += fields.labels
        if rows:
            yield from self._as_chunks(whole, np.array(rows))

    def _label(self, fields: Fields) -> None:
        """Give each value the labels that are to be its columns: its asset, its part, and any that may identify."""
        chosen, places = self._settings.asset_column or "", list(fields.label_of or [0] * len(fields.names))
        said = [{key: str(value) for key, value in own if type(value) in (str, int)} for own in fields.labels]
        if "value" in fields.names and fields.format in gateways.SERIES_FORMATS:
            pairs = zip(fields.names, (gateways.by_plain_key(said[at]) for at in places), strict=True)
            fields.names = [gateways.series_name(name, labels, fields.format) for name, labels in pairs]
        fields.labels = []
        for own in said:
            asset = own.get(chosen) or gateways.asset_in(gateways.by_plain_key(own)) or ""
            part = ".".join(own[key] for key in own if key != chosen and gateways.is_part(key, fields.format))
            fields.labels.append(((_ASSET, asset), (_PART, part), *(pair for pair in own.items() if pair[1] != asset)))
        for mark in fields.marks:
            marked = {at: len(fields.labels) + n for n, at in enumerate(dict.fromkeys(places[mark.start : mark.end]))}
            fields.labels += [(*fields.labels[at], (mark.key, mark.text)) for at in marked]
            places[mark.start : mark.end] = map(marked.__getitem__, places[mark.start : mark.end])
        fields.label_of = places

    def _without_objections(self, fields: Fields, rows: Times) -> list[Any]:
        objected = [at for at, value in enumerate(fields.values) if type(value) is Reason]
        for at in objected:
            if fields.values[at] is Reason.UNKNOWN_QUALITY:
                raise ValueError(
                    f"row {self._number + rows[at]}: {quoted(str(fields.names[at]))} has a quality that means good to "
                    "some makers and bad to others. List the good ones under tables.good_quality"
                )
            fields.values[at] = BAD
        if objected:
            row = f"row {self._number + rows[objected[0]]}"
            self._notes.count("Took {} of bad or uncertain quality as missing", "reading", len(objected), row)
        return fields.values

    def _as_chunks(self, fields: Fields, rows: Times) -> Iterator[Chunk]:
        values, labels, label_of = (
            self._without_objections(fields, rows),
            list(map(dict, fields.labels)),
            np.array(fields.label_of),
        )
        self._labels |= dict.fromkeys(itertools.chain.from_iterable(labels))
        told = list(self._labels)[:MOST_LABELS]
        header = Header((*READINGS, *told[2:]), kind="readings")
        times = arrays.column_of(
            list(map(gateways.seconds_of, fields.times)) if dict in map(type, fields.times) else fields.times
        )
        names = arrays.from_texts([name or "value" if type(name) is str else str(name or "") for name in fields.names])
        units = arrays.from_texts([unit if type(unit) is str else "" for unit in fields.units or [""] * len(values)])
        rest = [units, *(arrays.repeated([own.get(key, "") for own in labels], label_of) for key in told)]
        # Words and numbers go apart, so that the numbers need not pass through text.
        is_text = np.fromiter(map(isinstance, values, itertools.repeat(str)), bool, len(values))
        for places in filter(len, (np.flatnonzero(~is_text), np.flatnonzero(is_text))):
            chosen = values if len(places) == len(values) else [values[at] for at in places.tolist()]
            self._decimal = self._decimal or decimal_in(chosen[:2000], None)
            time, name, *others = (one.take(arrays.from_numpy(places)) for one in (times, names, *rest))
            yield Chunk(
                header, [time, name, arrays.column_of(chosen), *others], self._number, self._decimal, rows[places]
            )


def _is_more_than_a_row(record: Record) -> bool:
    roles = roles_of(record, ())
    return bool(roles.dated) or is_one_value(record, roles) or gateways.has_format(record)


def _columns(objects: list[Record], path: str, levels: int) -> dict[str, list[Any]] | None:
    """A column a key, which is the quick way. None unless all that is nested is plain groups of numbers."""
    names = tuple(dict.fromkeys(itertools.chain.from_iterable(objects)))
    Header(names)  # Refuses too many columns before they are made.
    roles, columns = roles_of(names, ()), dict[str, list[Any]]()
    if path and (roles.data != names or roles.value or roles.times or roles.grading or roles.counting or roles.dated):
        return None
    for name in names:
        cells: list[Any] = list(map(dict.get, objects, itertools.repeat(name)))
        if (kinds := set(map(type, cells))) <= SCALARS and not (path and str in kinds):
            columns[path + name] = cells
        elif kinds == {dict} and levels > 1 and (inner := _columns(cells, f"{path}{name}.", levels - 1)):
            columns |= inner
        else:
            return None
    return columns


def _runs(records: list[Record]) -> Iterator[tuple[int, list[Record]]]:
    """Each record in a gateway's format by itself, and the plain ones with like keys together. Each with its place."""
    number = 0
    for _, alike in itertools.groupby(records, tuple):
        run = list(alike)
        if run[0] and gateways.has_format(run[0]):
            yield from ((at, [record]) for at, record in enumerate(run, number))
        elif run[0]:
            yield number, run
        number += len(run)
