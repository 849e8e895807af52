"""A small table that the file tests write in many ways."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from forefault.times import format_time

SAMPLES = Path(__file__).parent.parent / "forefault" / "tables" / "samples"
CLEAN = (SAMPLES / "clean.csv").read_text()
SENSORS = ("flow", "temp", "rpm")
START = datetime(2026, 11, 17, 8, 30, tzinfo=UTC)
TIMES = [START + timedelta(minutes=minute) for minute in range(12)]
CELLS = [line.split(",")[1:] for line in CLEAN.splitlines()[1:]]
VALUES = np.array([[float(cell or "nan") for cell in row] for row in CELLS])


def wide(time="{:%Y-%m-%d %H:%M:%S}", header="time,flow,temp,rpm", separator=",", number=str, missing=""):
    """`time` is a format or a function of the datetime."""
    write = time if callable(time) else time.format
    rows = [[write(t), *(number(c) if c else missing for c in row)] for t, row in zip(TIMES, CELLS, strict=True)]
    return "\n".join([header, *(separator.join(row) for row in rows)]) + "\n"


def long(header, row, missing=None, by_tag=False):
    """`row` is a format with t, tag, value, comma (the value with a decimal comma) and ms. `missing` is one too."""
    cells = [(t, tag, c) for t, own in zip(TIMES, CELLS, strict=True) for tag, c in zip(SENSORS, own, strict=True)]
    lines = [
        (row if value else missing).format(
            t=t, tag=tag, value=value, comma=value.replace(".", ","), ms=int(t.timestamp() * 1000)
        )
        for t, tag, value in (sorted(cells, key=lambda cell: SENSORS.index(cell[1])) if by_tag else cells)
        if value or missing
    ]
    return "\n".join([header, *lines]) + "\n"


def assert_clean(recording):
    readings = recording.readings
    assert sorted(readings.sensors) == sorted(SENSORS)
    assert times_of(recording) == [f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in TIMES]
    values = readings.select(SENSORS).values
    np.testing.assert_array_equal(np.where(np.isinf(values), np.nan, values), VALUES)


def times_of(recording):
    return [format_time(time) for time in recording.readings.times]


def column(recording, sensor):
    return recording.readings.select((sensor,)).values[:, 0].tolist()
