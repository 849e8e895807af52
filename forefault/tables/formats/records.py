"""JSON Lines, and a JSON list of the same objects. Each record is read as the same MQTT message would be."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from forefault.readings import BAD
from forefault.settings import Settings
from forefault.tables.formats import arrays
from forefault.tables.formats.notes import Notes, quoted
from forefault.tables.formats.table import Chunk, Header, decimal_in
from forefault.values import gateways, keys
from forefault.values.fields import MOST_LABELS, Fields, Hints, Options, Reason, Refused
from forefault.values.flattening import Around, Flattener
from forefault.values.quality import only_these
from forefault.values.roles import SCALARS, is_one_value, roles_of

LARGEST_LIST = 128 << 20
READINGS = ("time", "tag", "value", "unit", "asset", "part")
"""The first columns of a chunk of readings. The labels and marks of its records follow."""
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
        self._labels: dict[str, None] = {}
        self._number, self._decimal = 1, decimal_in((), tables.decimal)
        self._as_messages: bool | None = None

    def chunks(self, batches: Iterable[list[Record]]) -> Iterator[Chunk]:
        try:
            for records in batches:
                for start in range(0, len(records), _RECORDS_AT_ONCE):
                    part = records[start : start + _RECORDS_AT_ONCE]
                    yield from self._chunks(part) if any(part) else ()
                    self._number += len(part)
        except Refused as refusal:
            raise ValueError(str(refusal)) from None

    def _chunks(self, records: list[Record]) -> Iterator[Chunk]:
        samples = [record for record in dict(zip(map(tuple, records), records, strict=True)).values() if record]
        if self._as_messages is None:
            # Where the settings name the columns, or no key is known to be the time, the records are a table's rows.
            chosen, roles = self._settings, roles_of(samples[0], ())
            is_free = not (chosen.tag_column or chosen.value_column or chosen.quality_column or chosen.time_format)
            is_free = is_free and chosen.time_column in (None, *roles.times[:1])
            self._as_messages = is_free and any(any(self._read([one], {}).times) for one in samples[:20])
        is_flat = SCALARS.issuperset(map(type, itertools.chain.from_iterable(map(dict.values, records))))
        if not self._as_messages:
            yield from self._rows(records if is_flat else list(map(self._flattened, records)))
        elif is_flat and not any(is_one_value(one, roles_of(one, ())) or gateways.has_format(one) for one in samples):
            yield from self._rows(records)
        else:
            yield from self._readings(records)

    def _flattened(self, record: Record) -> Record:
        fields = Fields("json")
        for key, value in record.items():
            Flattener(fields, self._options, self._hints).add(value, key, Around(), 2)
        return {
            name: BAD if type(one) is Reason else one for name, one in zip(fields.names, fields.values, strict=True)
        }

    def _rows(self, records: list[Record]) -> Iterator[Chunk]:
        self._names |= dict.fromkeys(itertools.chain.from_iterable(records))
        header = Header(tuple(self._names), kind="messages" if self._as_messages else "table")
        step = _CHUNK_CELLS // (len(self._names) + 1) + 1
        for start in range(0, len(records) if self._names else 0, step):
            part = records[start : start + step]
            columns = [list(map(dict.get, part, itertools.repeat(name))) for name in self._names]
            self._decimal = self._decimal or decimal_in(itertools.chain(*(cells[:200] for cells in columns)), None)
            yield Chunk(header, list(map(arrays.column_of, columns)), self._number + start, self._decimal)

    def _read(self, records: list[Record], hints: Hints) -> Fields:
        """One record in any format, or several plain ones."""
        if len(records) == 1:
            return gateways.read_document(records[0], "auto", self._options, hints, None)
        Flattener(fields := Fields("json"), self._options, hints).add_messages(records)
        return fields

    def _readings(self, records: list[Record]) -> Iterator[Chunk]:
        """A row a value."""
        columns: list[list[Any]] = [[] for _ in range(4)]
        rows: list[int] = []
        told: list[dict[str, str]] = [{}]
        told_of: list[int] = []
        for number, run in _runs(records):
            fields = self._read(run, self._hints)
            for reason, (detail, count) in fields.notes.items():
                self._notes.count(
                    f"Left out {{}} as {reason}", "value", count, f"row {self._number + number}, {detail}"
                )
            count = len(fields.names)
            places = list(fields.label_of or [0] * count)
            own = [self._told(labels, fields.format) for labels in fields.labels]
            if "value" in fields.names and fields.format in gateways.SERIES_FORMATS:
                pairs = zip(fields.names, places, strict=True)
                fields.names = [
                    gateways.series_name(name, gateways.by_plain_key(own[at]), fields.format) for name, at in pairs
                ]
            for mark in fields.marks:
                marked = {at: len(own) + n for n, at in enumerate(dict.fromkeys(places[mark.start : mark.end]))}
                own += [own[at] | {mark.key: mark.text} for at in marked]
                places[mark.start : mark.end] = map(marked.__getitem__, places[mark.start : mark.end])
            told_of += [len(told) + at for at in places]
            told += own
            rows += (
                range(number, number + count)
                if count == len(run)
                else [number + at * len(run) // count for at in range(count)]
            )
            for column, more in zip(
                columns, (fields.times, fields.names, fields.values, fields.units or [None] * count), strict=True
            ):
                column += more
        if rows:
            yield from self._as_chunks(columns, told, np.array(told_of), np.array(rows))

    def _told(self, labels: Any, payload_format: str) -> dict[str, str]:
        if not labels:
            return {}
        said = {key: str(value) for key, value in labels if type(value) in (str, int) and value != ""}
        plain = gateways.by_plain_key(said)
        parts = [key for key in said if gateways.is_part(key, payload_format) and key != self._settings.asset_column]
        asset = said.get(self._settings.asset_column or "") or gateways.asset_in(plain)
        rest = {key: text for key, text in said.items() if text != asset}
        return rest | {"\0asset": asset or "", "\0part": ".".join(map(said.__getitem__, parts))}

    def _as_chunks(
        self, columns: list[list[Any]], told: list[dict[str, str]], told_of: Any, rows: Any
    ) -> Iterator[Chunk]:
        times, names, values, units = columns
        if Reason in (kinds := set(map(type, values))):
            if Reason.UNKNOWN_QUALITY in (reasons := [one if type(one) is Reason else None for one in values]):
                at = reasons.index(Reason.UNKNOWN_QUALITY)
                raise ValueError(
                    f"row {self._number + rows[at]}: {quoted(str(names[at]))} has a quality that means good to some "
                    "makers and bad to others. List the good ones under tables.good_quality"
                )
            if first := next((at + 1 for at, reason in enumerate(reasons) if reason), None):
                count, row = len(reasons) - reasons.count(None), f"row {self._number + rows[first - 1]}"
                self._notes.count("Took {} of bad or uncertain quality as missing", "reading", count, row)
            values = [BAD if reason else value for value, reason in zip(values, reasons, strict=True)]
        if dict in set(map(type, times)):
            times = list(map(gateways.seconds_of, times))
        self._labels |= dict.fromkeys(key for one in told for key in one if key[:1] != "\0")
        labels = list(self._labels)[:MOST_LABELS]
        header = Header((*READINGS, *labels), kind="readings")
        names = (
            names
            if set(map(type, names)) == {str}
            else [str(name) if type(name) in (str, int) else "" for name in names]
        )
        cells = [
            arrays.column_of(times),
            arrays.from_texts([name or "value" for name in names] if "" in names else names),
        ]
        cells.append(
            arrays.from_texts([unit if type(unit) is str else "" for unit in units])
            if any(units)
            else arrays.repeated([""], told_of * 0)
        )
        cells += [
            arrays.repeated([one.get(key, "") for one in told], told_of) for key in ("\0asset", "\0part", *labels)
        ]
        # Words and numbers go apart, so that the numbers need not pass through text.
        is_text = np.array([type(value) is str for value in values]) if str in kinds else np.zeros(len(values), bool)
        for places in filter(len, (np.flatnonzero(~is_text), np.flatnonzero(is_text))):
            own, chosen = cells, values
            if len(places) < len(values):
                own = [one.take(arrays.from_numpy(places)) for one in cells]
                chosen = [values[at] for at in places.tolist()]
            if is_text[places[0]]:
                self._decimal = self._decimal or decimal_in(chosen[:2000], None)
            yield Chunk(
                header, [*own[:2], arrays.column_of(chosen), *own[2:]], self._number, self._decimal, rows[places]
            )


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
