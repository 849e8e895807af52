"""Read one table into its assets' collections."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator

import numpy as np

from forefault.readings import BAD, Readings
from forefault.settings import Settings
from forefault.tables.collection import Collection, Spool
from forefault.tables.formats import arrays
from forefault.tables.formats.notes import Notes, quoted
from forefault.tables.formats.table import Chunk, Header, RawTable
from forefault.tables.layouts.columns import row_codes
from forefault.tables.layouts.influx import as_flux
from forefault.tables.layouts.lines import LineReader, Lines
from forefault.tables.layouts.plan import plan_of
from forefault.tables.layouts.series import FileNaming, Namer
from forefault.tables.sharing import SharedTags
from forefault.tags import TagMap

MOST_HEADERS = 1000


class TableReader:
    def __init__(
        self, table: RawTable, settings: Settings, tags: TagMap, naming: FileNaming, spool: Spool, shared: SharedTags
    ) -> None:
        self.notes = Notes()
        self.namer = Namer(settings, tags, naming, self.notes, shared.divert)
        self._table, self._settings, self._spool = table, settings, spool
        self._readers: dict[Header, list[LineReader]] = {}
        self._collections: dict[str, Collection] = {}

    def read(self) -> dict[str, Collection]:
        for chunk in map(as_flux, self._table.chunks(self.notes)):
            for reader in self._readers_of(chunk):
                if lines := reader.read(chunk):
                    self._collect(reader, lines)
        for readers in self._readers.values():
            for reader in readers:
                if lines := reader.finish():
                    self._collect(reader, lines)
                self._add_units(reader)
        for (asset, sensor), code in self.namer.codes.items():
            advice = "Give its tag a rule with hex: true, or hex: false"
            self.notes.add(f"Skipped {quoted(sensor)}: {{}} may be hexadecimal or a code. {advice}.", code)
            if asset in self._collections:
                self._collections[asset].numeric.pop(sensor, None)
        self._note_gaps()
        return {asset: one for asset, one in self._collections.items() if one.sensors}

    def _again(self) -> Iterator[Chunk]:
        return map(as_flux, self._table.chunks(Notes()))

    def _readers_of(self, chunk: Chunk) -> list[LineReader]:
        header = chunk.header
        if header not in self._readers:
            if len(self._readers) == MOST_HEADERS:
                raise ValueError(f"it has more than the limit of {MOST_HEADERS:,} different headers")
            blocks = plan_of(chunk, self._settings.tables, self.notes, self._distinct)
            self._readers[header] = [
                LineReader(block, header, self._settings, self.namer, self.notes, self._again) for block in blocks
            ]
        return self._readers[header]

    def _distinct(self, names: list[str]) -> set[tuple[str, ...]]:
        found: set[tuple[str, ...]] = set()
        for chunk in self._again():
            if set(names) <= set(chunk.header.names):
                codes, keys = row_codes(chunk, tuple(map(chunk.header.names.index, names)))
                found.update(key for code in np.flatnonzero(np.bincount(codes)) if any(key := keys[code]))
        return found

    def _collect(self, reader: LineReader, lines: Lines) -> None:
        stops = np.empty(0, np.int64)
        # A row of a long table that has no value says so on purpose, but for InfluxDB's empty windows.
        nulls_are_bad = bool(reader.block.tag) and not reader.block.measurement and len(reader.block.values) == 1
        for number, rows in arrays.groups(lines.series):
            series, times, values = reader.series[number], lines.times[rows], lines.values[rows]
            if series.stops:
                stops = times
            if nulls_are_bad:
                values = np.where(np.isnan(values), BAD, values)
            # Two columns may be mapped to one sensor. Each then goes in a part of its own.
            parts: dict[tuple[str, int], dict[str, int]] = {}
            for column, tag in enumerate(series.tags):
                if tag:
                    turn = 0
                    while tag.sensor in parts.setdefault((tag.asset or "", turn), {}):
                        turn += 1
                    parts[tag.asset or "", turn][tag.sensor] = column
            for (asset, _), columns in parts.items():
                own = values if len(columns) == values.shape[1] else values[:, list(columns.values())]
                self._collection(asset).add(Readings(tuple(columns), times, own))
        for collection in self._collections.values() if len(stops) else ():
            sensors = collection.sensors
            collection.add(Readings(sensors, stops, np.full((len(stops), len(sensors)), BAD)))

    def _collection(self, asset: str) -> Collection:
        if asset not in self._collections:
            self._collections[asset] = Collection(asset, self._spool)
        return self._collections[asset]

    def _add_units(self, reader: LineReader) -> None:
        for own, series in enumerate(reader.series):
            for number, tag in enumerate(series.tags):
                if tag and tag.asset in self._collections:
                    in_cells = reader.units.get((own, number)) if (tag.scale, tag.offset) == (1, 0) else None
                    if unit := tag.unit or in_cells:
                        self._collections[tag.asset].units.setdefault(tag.sensor, unit)

    def _note_gaps(self) -> None:
        for asset, collection in self._collections.items():
            spellings: dict[str, str] = {}
            for sensor, has_number in collection.numeric.items():
                plain = unicodedata.normalize("NFKC", sensor).casefold().rstrip(".")
                if spellings.setdefault(plain, sensor) != sensor:
                    advice = "Took {} for different sensors. If they are one, join them with a rule under tags."
                    self.notes.add(advice, spellings[plain], sensor)
                words = self.namer.words.get((asset, sensor))
                if has_number and words:
                    self.notes.count("Took {} in place of a number as missing", "word", *words)
                elif words:
                    self.notes.add(
                        "Skipped {}: only text. To read words as numbers, list them under tags.words.", sensor
                    )
                elif not has_number:
                    self.notes.add("Skipped {}: no good values.", sensor)
