"""forefault convert"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from forefault.cli import say, with_asset, with_settings
from forefault.text import printable
from forefault.times import format_time

if TYPE_CHECKING:
    from forefault.settings import Settings
    from forefault.tables import Stream


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@with_asset
@click.option("--keep-bad", is_flag=True, help="Write `bad` where the source had no good value, not an empty cell.")
@with_settings
def convert(settings: Settings, files: tuple[Path, ...], asset: str | None, keep_bad: bool) -> None:
    """Print a table as it was understood.

    The result is CSV: `time` in UTC, `asset` if there are several, then a column for each sensor. What was skipped,
    and why, goes to standard error.
    """
    from forefault.tables import stream_tables

    streams, errors = stream_tables(files, settings, asset)
    if streams:
        _print(streams, sys.stdout.buffer, keep_bad=keep_bad)
    for line in dict.fromkeys([*(note for stream in streams for note in stream.notes), *map(str, errors)]):
        say(line)
    if errors:
        raise SystemExit(1)


def _print(streams: list[Stream], out: IO[bytes], *, keep_bad: bool) -> None:
    from forefault.display import counted
    from forefault.tables.writing import csv_line, write_lines

    several = len(streams) > 1
    sensors = tuple(dict.fromkeys(name for stream in streams for name in stream.sensors))
    shown = printable if out.isatty() else str  # A file keeps names exact. A terminal would obey their control codes.
    out.write(csv_line(["time", *["asset"] * several, *map(shown, sensors)]))
    summaries = []
    for stream in streams:
        rows, ends, step = 0, [], 1_000_000 // len(sensors) + 1
        for chunk in stream.chunks():
            ends += [int(chunk.times[0]), int(chunk.times[-1])]
            for start in range(0, len(chunk), step):
                lines = chunk[start : start + step].select(sensors)
                rows += write_lines(out, lines, asset=shown(stream.asset) if several else None, keep_bad=keep_bad)
        names = [f"{name} [{stream.units[name]}]" if name in stream.units else name for name in stream.sensors]
        period = f"from {format_time(ends[0])} to {format_time(ends[-1])}"
        summaries.append(f"{stream.asset}: {counted(rows, 'row')} {period}, of {', '.join(names)}.")
    out.flush()
    say("\n".join(summaries))
