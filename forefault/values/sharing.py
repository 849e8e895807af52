"""A sensor that several assets share, such as the ambient temperature, goes with each member's own readings.

Each line of a member takes the shared sensor's latest reading, unless the line before took that one. So sharing makes
no line of its own: it cannot keep a dead member alive, move its clock, or make its readings late.
"""

from __future__ import annotations

import re

import numpy as np

from forefault.readings import Floats, Times
from forefault.times import HOUR
from forefault.values.keys import words

OLDEST = 3 * HOUR
"""A shared reading that is older than this says nothing about a line. Weather services report hourly, and late."""
_SITE_WIDE = re.compile(
    r"(.* )?(amb|ambient|outdoor|outside|weather|meteo|oat|atmospheric|barometric|header|line ?speed|aussen\w*|außen\w*"
    r"|umgebung\w*|room temp\w*)( .*)?"
)


def looks_shared(name: str) -> bool:
    """Whether a name is that of the weather, a header or a line, and not of one machine."""
    return _SITE_WIDE.fullmatch(words(name).rstrip("0123456789")) is not None


def on_lines(times: Times, values: Floats, lines: Times, taken: int | None) -> tuple[Floats, int | None]:
    """Sorted readings as a column for sorted lines. `taken` is the time of the last one taken, before and after."""
    latest = times.searchsorted(lines, "right") - 1
    usable = np.flatnonzero((latest >= 0) & (lines - times[latest] <= OLDEST)) if len(times) else latest[:0]
    column, chosen = np.full(len(lines), np.nan), times[latest[usable]]
    fresh = usable[np.diff(chosen, prepend=-1 if taken is None else taken) != 0]
    column[fresh] = values[latest[fresh]]
    return column, int(chosen[-1]) if len(chosen) else taken
