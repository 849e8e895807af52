"""Read recordings from files: `formats` makes columns of them, and `layouts` finds their times, assets and sensors."""

from forefault.tables.formats.sources import find_tables, table_name
from forefault.tables.reading import read_table, read_tables, recording_from_frame, split_shared, stream_tables
from forefault.tables.recordings import Recording, Stream

__all__ = [
    "Recording",
    "Stream",
    "find_tables",
    "read_table",
    "read_tables",
    "recording_from_frame",
    "split_shared",
    "stream_tables",
    "table_name",
]
