"""Find faults in data that was given as normal, so that they are neither learned nor allowed to widen a limit.

Each sensor is fitted from a few others, again and again, each time giving less weight to the windows that are far off.
What stays far off, in ordinary conditions and in one part of the data alone, is a fault. What recurs is behaviour.
"""

from __future__ import annotations

import numpy as np

from forefault.pipeline.detector import Layout
from forefault.readings import Flags, Floats, Times, runs_of
from lstm_model.detector.inputs import time_of_day
from lstm_model.grades import LeftOut

_FEWEST_WINDOWS = 20
_LARGEST_SHARE = 0.4
_LASTING, _ALONE = 12, 3  # Windows; and times the threshold, and the next worst.
_INPUTS, _ROUNDS, _RIDGE = 6, 8, 1e-2
_STRETCHES = 10  # A fault touches half of them at most.


def faults_in(
    spans: Floats, times: Times, layout: Layout, harm: Floats, watched: Flags, precision: Floats, sigmas: float
) -> list[LeftOut]:
    """`harm` is 1 or -1 for heat, vibration and the like, and otherwise 0."""
    size = max(layout.window_rows // layout.step_rows, 1)
    count, sensors = len(spans) // size, spans.shape[2]
    if count < _FEWEST_WINDOWS:
        return []
    windows = spans[: count * size].reshape(count, size, *spans.shape[1:]).mean(axis=1)
    starts, ends = times[: count * size : size], times[size - 1 :: size]
    now, likeness = windows[:, 0], np.abs(np.cov(windows[:, 0].T).reshape(sensors, sensors))
    candidates = []
    for sensor in np.flatnonzero(watched).tolist():
        causes = np.flatnonzero((harm == 0) & (np.arange(sensors) != sensor))
        inputs = causes[np.argsort(-likeness[sensor, causes])[:_INPUTS]]
        excess = _excess(now[:, sensor], _terms(windows[:, :, inputs], ends), harm[sensor], precision[sensor])
        run = (excess < 1).cumsum()
        runs, lengths = np.unique(run[excess > sigmas], return_counts=True)
        # Brief excursions are the tail of normal, and limits must know of them, unless one stands alone.
        worst = run == run[excess.argmax()]
        alone = excess.max() > _ALONE * excess[~worst].max(initial=sigmas)
        bad = (np.isin(run, runs[lengths >= _LASTING]) | (worst & alone)) & (excess >= 1)
        if bad.any() and _is_confined(bad) and _is_ordinary(now[:, causes], bad):
            candidates.append((excess.max(), sensor, bad))
    found, taken = [], np.zeros(count, bool)
    for _, sensor, bad in sorted(candidates, key=lambda candidate: -candidate[0]):
        if (taken | bad).mean() <= _LARGEST_SHARE:
            for first, end in runs_of(bad).tolist():
                if not taken[first:end].all():
                    period = int(starts[first]) - layout.window // 2, int(ends[end - 1]) + layout.window // 2
                    found.append(LeftOut(period, layout.names[sensor]))
            taken |= bad
    return sorted(found, key=lambda episode: episode.period)


def _terms(windows: Floats, times: Times) -> Floats:
    """With a bend at each quartile if there is data enough, so that a curve or a mode is no fault."""
    now = windows[:, 0]
    terms = [np.ones((len(now), 1)), now, windows[:, 1:].mean(axis=1), time_of_day(times)]
    if len(now) >= 25 * now.shape[1]:
        terms += [np.maximum(now - knee, 0) for knee in np.quantile(now, [0.25, 0.5, 0.75], axis=0)]
    return np.concatenate(terms, axis=1)


def _excess(values: Floats, terms: Floats, harm: float, precision: float) -> Floats:
    """How far each window is off, in σ of those that are not."""
    weight, ridge = np.ones(len(values)), _RIDGE * np.diag(np.arange(terms.shape[1]) > 0)
    for _ in range(_ROUNDS):
        weighted = terms.T * weight
        errors = values - terms @ np.linalg.solve(weighted @ terms + weight.sum() * ridge, weighted @ values)
        errors = (harm or 1) * (errors - np.median(errors))
        sound = -errors[errors <= 0] if harm else np.abs(errors)
        excess = (errors if harm else np.abs(errors)) / max(np.quantile(sound, 0.68), precision)
        weight = 1 / (1 + (np.clip(excess, 0, 1e3) / 2) ** 4)
    return excess


def _is_confined(bad: Flags) -> bool:
    return len(np.unique(np.flatnonzero(bad) * _STRETCHES // len(bad))) <= _STRETCHES // 2


def _is_ordinary(others: Floats, bad: Flags) -> bool:
    """Whether the other sensors stayed within what they read elsewhere. Otherwise it is a mode, however rare."""
    low, high = others[~bad].min(axis=0), others[~bad].max(axis=0)
    slack = (high - low) / 4
    return bool(((others[bad] < low - slack) | (others[bad] > high + slack)).any(axis=1).mean() < 0.25)
