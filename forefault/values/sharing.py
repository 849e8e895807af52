"""A sensor that several assets share, such as the ambient temperature, goes with each member's own readings.

Each line of a member takes the shared sensor's latest reading. So sharing makes no line of its own: it cannot keep a
dead member alive, move its clock, or make its readings late. And its own pace, in an export or live, does not matter.
"""

from __future__ import annotations

import re

import numpy as np

from forefault.readings import Floats, Times
from forefault.times import HOUR
from forefault.values.keys import words

OLDEST = 2 * HOUR
"""A shared reading that is older than this says nothing about a line. Weather services report hourly, and late."""
_SITE_WIDE = re.compile(
    r"(.* )?(amb|ambient|outdoor|outside|weather|meteo|oat|atmospheric|barometric|header|line ?speed|aussen\w*|außen\w*"
    r"|umgebung\w*|room temp\w*)( .*)?"
)


def looks_shared(name: str) -> bool:
    """Whether a name is that of the weather, a header or a line, and not of one machine."""
    return _SITE_WIDE.fullmatch(words(name).rstrip("0123456789")) is not None


def on_lines(times: Times, values: Floats, lines: Times) -> Floats:
    """Sorted readings, of which there is at least one, as a column for some lines."""
    latest = times.searchsorted(lines, "right") - 1
    return np.where((latest >= 0) & (lines - times[latest] <= OLDEST), values[latest], np.nan)
