"""Tell a file's format by its content, and give its tables."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from functools import partial

from forefault.settings import Settings
from forefault.settings.tables import TableSettings
from forefault.spreadsheets import WORKBOOK_OPENINGS, Workbook, text_of
from forefault.tables.formats import arrays, columnar, records
from forefault.tables.formats.delimited import DelimitedReader
from forefault.tables.formats.header import LONGEST_HEAD, search_header
from forefault.tables.formats.notes import Notes, listed, quoted
from forefault.tables.formats.sources import SourceFile, text_blocks
from forefault.tables.formats.table import Chunk, RawTable, decimal_in

LARGEST_WORKBOOK = 256 << 20
_CHUNK_CELLS = 500_000
_JSON_LINES = re.compile(rb'[\s\xef\xbb\xbf\xff\xfe]*((//|#|```).*\n\s*)*\{\s*["}]')
_JSON_LIST = re.compile(rb"[\s\xef\xbb\xbf\xff\xfe]*\[[\s\[]*[{\]]")


def tables_in(source: SourceFile, settings: Settings) -> list[RawTable]:
    with source.open() as file:
        start = file.read(512)
    if start[257:262] == b"ustar":
        raise ValueError("tar archives are not read. Unpack it, and name the folder")
    if start.startswith(WORKBOOK_OPENINGS):
        return _sheets(source, settings.tables)
    start = start.replace(b"\0", b"")

    def chunks(notes: Notes) -> Iterator[Chunk]:
        if start.startswith(b"PAR1"):
            return columnar.chunks_of(columnar.parquet_batches(source, settings.tables), settings, notes)
        if _JSON_LIST.match(start):
            data = source.read(records.LARGEST_LIST, "a JSON list. Write one object a line")
            return records.RecordReader(settings, notes).chunks(records.records_in_list(data))
        blocks = text_blocks(source, settings.tables.encoding)
        if _JSON_LINES.match(start):
            return records.RecordReader(settings, notes).chunks(records.records_in_lines(blocks, notes))
        return DelimitedReader(settings.tables, notes).chunks(blocks)

    return [RawTable(chunks)]


def _sheets(source: SourceFile, settings: TableSettings) -> list[RawTable]:
    book = Workbook(source.read(LARGEST_WORKBOOK, "a workbook. Export CSV or Parquet"), settings.max_expansion)
    if settings.sheet and settings.sheet not in book.names:
        raise ValueError(f"it has no sheet {quoted(settings.sheet)}, only {listed(book.names)}")

    def chunks(name: str, _: Notes) -> Iterator[Chunk]:
        rows = book.rows(name)
        head = list(itertools.islice(rows, LONGEST_HEAD + (settings.header_row or 0)))
        found = search_header(lambda count: [list(map(text_of, row)) for row in head[:count]], settings)[1]
        decimal = decimal_in(itertools.chain(*head[found.start : found.start + 200]), settings.decimal)
        rows, number = itertools.chain(head[found.start :], rows), found.start + 1
        while part := list(itertools.islice(rows, _CHUNK_CELLS // len(head[0]) + 1)):
            yield Chunk(found.header, list(map(arrays.column_of, zip(*part, strict=True))), number, decimal)
            number += len(part)

    return [RawTable(partial(chunks, name), name) for name in ([settings.sheet] if settings.sheet else book.visible)]
