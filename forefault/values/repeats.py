"""Where one sensor has several readings at one time, the first good one stands."""

from __future__ import annotations

import numpy as np

from forefault.readings import Floats, Times


def put_first_good(cells: Floats, places: Times, values: Floats) -> None:
    """`cells[places] = values`, where places may repeat. No value is NaN."""
    places, values = places[::-1], values[::-1]  # Of repeated places, numpy keeps the last.
    cells[places] = values
    if not (good := np.isfinite(values)).all():
        cells[places[good]] = values[good]
