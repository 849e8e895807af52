"""The last stage of a forecast: a linear correction of every step at once, from each sensor's own recent rows.

The forecaster runs on one row at a time, so its errors build up over the horizon. This takes them out again. It
serves forecasts alone, and no score depends on it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from forefault.readings import Floats, Times

_MOST_ROWS = 64
_MOST_STEPS = 16


@dataclass(frozen=True, slots=True)
class Readout:
    sensors: Times  # The columns that it helped on held-out data.
    weights: NDArray[np.float32]  # [those sensors, terms, horizon]

    @classmethod
    def nothing(cls) -> Readout:
        return cls(np.empty(0, np.int64), np.empty((0, 0, 0), np.float32))

    def corrected(self, past: Floats, forecast: Floats) -> Floats:
        """[n, rows, sensors] and [n, horizon, sensors], both scaled and with nothing missing."""
        if not len(self.sensors):
            return forecast
        corrected = forecast.copy()
        correction = terms(past[..., self.sensors], forecast[..., self.sensors]) @ self.weights
        corrected[..., self.sensors] += correction.transpose(1, 2, 0)
        return corrected


def terms(past: Floats, forecast: Floats) -> Floats:
    """[sensors, n, terms]. They count from the newest row, so a level unseen in training changes nothing."""
    some_steps = forecast[:, :: -(-forecast.shape[1] // _MOST_STEPS)]
    relative = np.concatenate([past[:, -_MOST_ROWS:-1], some_steps], axis=1) - past[:, -1:]
    return np.ascontiguousarray(relative.transpose(2, 0, 1))
