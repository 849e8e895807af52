"""Convert a model of format 1, as it is opened, into one that keeps watch with its own regression and limits.

Its network is dropped, since it answered another question. The next refresh trains a whole model of format 2.
"""

from __future__ import annotations

from typing import Any

import numpy as np

Arrays = dict[str, Any]

# Format 1's channels that stand for today's: level now, over a window (twice) and over a day; a move; noise.
_LEVELS, _SURPRISES = [0, 2, 2, 3], [4, 6, 8]
_DAY_WINDOWS, _FADING = 48, 1.25


def converted(description: dict[str, Any], old: Arrays) -> tuple[dict[str, Any], Arrays]:
    layout, scored = description["layout"], old["scored"]
    window, step = max(round(layout["window"] / layout["period"]), 2), -(-layout["step"] // layout["period"])
    sensors, each = len(scored), np.arange(len(scored))
    # Errors were in units of these σ, or of less where the network helped. Without it, limits widen by as much.
    level_sigma, surprise_sigma = np.split(old["linear.sigma"], 2)

    # Its terms were a row, the two before it, and the mean of the window before it, which overlaps the step.
    now, _, _, mean = old["linear.weights"][:, :sensors].reshape(4, sensors, sensors) * level_sigma
    overlap = step // 2 / window
    weights = np.concatenate([now + overlap * mean, (1 - overlap) * mean])
    # The forecast is the same but for the level itself, which today's leaves to the residual.
    previous, second, _ = old["linear.forecast_weights"].reshape(3, sensors, sensors)
    error_sigma, limit = old["linear.forecast_sigma"], old["limits.limit"]
    level = limit[_LEVELS] * level_sigma
    drift = level.min(axis=0) * (old["limits.drift"] > 0)
    decisions_a_day = _DAY_WINDOWS * max(window // step, 1)

    arrays = {
        name: array for name, array in old.items() if name.startswith(("scaler.", "spikes.", "readout.", "spread"))
    }
    arrays |= {
        "views.sensor": each,
        "views.mask": each,
        "views.hidden": np.eye(sensors, dtype=bool),
        "linear.edges": np.array([0, step, max(window + step // 2, step + 1)]),
        "linear.weights": weights,
        "linear.bias": old["linear.bias"][:sensors] * level_sigma,
        "linear.daily": old["linear.daily"][:, :sensors] * level_sigma,
        "linear.sigma": level_sigma,
        "linear.clues": np.zeros(3),
        "trust.gain": np.zeros(sensors),
        "trust.usual_log_sigma": np.zeros(sensors),
        "trust.sigma": level_sigma,
        "trust.room": level.min(axis=0),
        "trust.signature": now + mean,
        "trust.familiar": np.full((2, 2, sensors), np.inf) * np.array([-1, 1])[:, None, None],
        "forecaster.weights": np.concatenate([-second, previous + second - np.eye(sensors)]),
        "forecaster.whitening": old["linear.whitening"] * surprise_sigma / error_sigma[:, None],
        "forecaster.sigma": surprise_sigma,
        "forecaster.error_sigma": error_sigma,
        "limits.level": level,
        "limits.level_sigma": old["limits.sigma"][_LEVELS] * level_sigma,
        "limits.surprise": limit[_SURPRISES],
        "limits.usual": old["limits.usual"][1:],
        # It followed a season at a set pace, with no bound. A small one that grows at that pace is the same.
        "limits.drift": drift / 100,
        "limits.growth": 100 * old["limits.drift"] / np.where(drift, drift, 1) / decisions_a_day,
    }
    profiles = [
        sensor | {"role": "both" if watched else "context"}
        for sensor, watched in zip(layout["sensors"], scored, strict=True)
    ]
    advice = "It was converted from an earlier release, and has no network. The next refresh replaces it."
    return description | {
        "format": 2,
        "parameters": {"fading": _FADING},
        "layout": layout | {"sensors": profiles},
        "settings": description["settings"] | {"architecture": "linear"},
        "grades": description["grades"] | {"verdict": "dull", "advice": [advice]},
    }, arrays
