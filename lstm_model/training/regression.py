"""The two linear parts, the level's path and the forecaster, by ridge regression.

Each target's strength is chosen, and each error reported, out of sample. Rows are held out in blocks of consecutive
time: neighbouring rows are near copies, and would flatter any fit.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from forefault.readings import Flags, Floats, Times
from forefault.times import DAY
from lstm_model.detector.expectation import LinearPath
from lstm_model.detector.forecaster import Forecaster, changes, tempered
from lstm_model.detector.inputs import RunningSums, time_of_day

_STRENGTHS = np.array([1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1, 3, 1e3])
_TOLERANCE = 0.03  # A stronger ridge wins unless it is this much worse.
_ROWS_TO_CHOOSE_BY = 4000
_MOST_ROWS = 60_000  # The forecaster learns no more from more.
_TERMS = 3  # Now, lately and earlier, however many spans the networks read.
_OUTLYING = 4.0  # σ. A row this far off has half its weight in the second fit.
_FEWEST_DAYS = 2  # To learn the daily round from.
_FEWEST_GAPS = 0.02
_FEWEST_ROWS = 10

Solver = Callable[[Floats], Floats]
"""From the columns' covariance to [strengths, columns, targets]: weights that turn a row into its errors."""


class Fit(NamedTuple):
    weights: Floats  # [columns, targets]
    bias: Floats  # [targets]
    errors: Floats  # [rows, targets], each from a fit that did not see its fold


def robust_sigma(errors: Floats) -> Floats:
    """The σ of a Gaussian that holds four fifths of the errors as closely."""
    return np.quantile(np.abs(errors[:: len(errors) // 20_000 + 1]), 0.8, axis=0) / 1.28


def blocks(rows: int, count: int) -> list[slice]:
    edges = np.linspace(0, rows, min(count, rows) + 1).astype(int)
    return [slice(start, end) for start, end in pairwise(edges)]


def fit_path(
    spans: Floats, empty: Floats, times: Times, folds: Times, edges: Times, effects: Flags, precision: Floats
) -> tuple[LinearPath, Floats]:
    """The path, and its residuals. `effects` marks the sensors of heat and vibration, and `precision` is by view."""
    count, length, sensors = spans.shape
    pooling = np.zeros((min(_TERMS, length), length))
    pooling[:, 0] = np.append(1, -np.ones(len(pooling) - 1))  # Older terms count from now, so that a ridge spares it.
    for term, group in enumerate(np.array_split(np.arange(1, length), len(pooling) - 1), start=1):
        pooling[term, group] = 1 / len(group)
    daily = len(np.unique(times // (DAY // 4))) >= 4 * _FEWEST_DAYS
    table = np.concatenate([(pooling @ spans).reshape(count, -1), time_of_day(times) * daily], axis=1)
    solve = _from_the_others(len(pooling), effects)
    first = _cross_validated(table, folds, solve)
    outlying = np.abs(first.errors / (robust_sigma(first.errors) + precision)).max(axis=1) / _OUTLYING
    fit = _cross_validated(table, folds, solve, 1 / (1 + np.minimum(outlying, 1e3) ** 4))
    weights = (pooling.T @ fit.weights[:-2].reshape(len(pooling), -1)).reshape(length * sensors, -1)
    clues = np.array([(empty > 0.25).any(axis=1).mean() >= _FEWEST_GAPS, daily, daily], float)
    sigma = np.hypot(robust_sigma(fit.errors), precision)
    return LinearPath(edges, weights, fit.bias, fit.weights[-2:] * daily, sigma, clues), fit.errors


def fit_forecaster(
    sums: RunningSums, rows: Times, folds: Times, window: int, effects: Flags, precision: Floats
) -> tuple[Forecaster, Floats]:
    """The forecaster, and its surprise in each of `rows`: NaN where a sensor lacks its latest rows."""
    sensors = len(precision)
    table = np.concatenate(changes(sums, rows, window), axis=1)
    whole, surprises = ~np.isnan(table).any(axis=1), np.full((len(rows), sensors), np.nan)
    if whole.sum() < _FEWEST_ROWS or np.ptp(folds[whole]) == 0:  # It hardly ever runs for three rows on end.
        return Forecaster(np.zeros((2 * sensors, sensors)), np.eye(sensors), *np.full((2, sensors), 1e3)), surprises
    table, folds = table[whole], folds[whole]
    scale = np.sqrt((table**2).mean(axis=0) + np.tile(precision / 2, 3) ** 2)
    table /= scale

    def from_the_past(moments: Floats) -> Floats:
        ridged = moments[sensors:, sensors:] + _STRENGTHS[:, None, None] * np.eye(2 * sensors)
        slopes = np.linalg.solve(ridged, moments[None, sensors:, :sensors])
        return np.concatenate([np.broadcast_to(np.eye(sensors), (len(slopes), sensors, sensors)), -slopes], axis=1)

    forecast = _cross_validated(table, folds, from_the_past, centred=False)
    errors = forecast.errors * scale[:sensors]
    error_sigma = np.sqrt((errors**2).mean(axis=0) + (precision / 2) ** 2)
    others = _cross_validated(errors / error_sigma, folds, _from_the_others(1, effects), centred=False)
    unexplained = others.errors[:, :sensors] * error_sigma
    sigma = np.sqrt((unexplained**2).mean(axis=0) + precision**2)
    surprises[whole] = tempered(unexplained, errors, sigma)
    weights = -forecast.weights[sensors:] * scale[:sensors] / scale[sensors:, None]
    return Forecaster(
        weights, others.weights[:, :sensors] * error_sigma / error_sigma[:, None], sigma, error_sigma
    ), surprises


def _from_the_others(terms: int, effects: Flags) -> Solver:
    """Each view from all terms of the sensors that it may see, and from any columns after them."""
    sensors, causes, caused = len(effects), np.flatnonzero(~effects), np.flatnonzero(effects)
    second = caused if len(caused) > 1 else caused[:0]

    def inverse_among(covariance: Floats, chosen: Times) -> tuple[Times, Floats]:
        own = (chosen + sensors * np.arange(terms)[:, None]).ravel()
        columns = np.append(own, np.arange(terms * sensors, len(covariance)))
        ridged = covariance[np.ix_(columns, columns)] + _STRENGTHS[:, None, None] * np.eye(len(columns))
        return columns, np.linalg.inv(ridged)

    def left_out(inverse: Floats, places: Times, among: int) -> Floats:
        # One inverse holds every such regression: a sensor's columns of it, times the inverse of its own block.
        own = places[:, None] + among * np.arange(terms)
        block = np.linalg.inv(inverse[:, own[:, :, None], own[:, None]])
        return np.einsum("kcst,kst->kcs", inverse[:, :, own], block[..., 0])

    def solve(covariance: Floats) -> Floats:
        weights = np.zeros((len(_STRENGTHS), len(covariance), sensors + len(second)))
        columns, inverse = inverse_among(covariance, causes)
        weights[:, columns[:, None], causes] = left_out(inverse, np.arange(len(causes)), len(causes))
        weights[:, columns, sensors:] = -inverse @ covariance[np.ix_(columns, second)]
        weights[:, second, sensors + np.arange(len(second))] = 1
        if len(caused):
            weights[:, :, caused] = left_out(inverse_among(covariance, np.arange(sensors))[1], caused, sensors)
        return weights

    return solve


def _cross_validated(
    table: Floats, folds: Times, solve: Solver, weight: Floats | None = None, *, centred: bool = True
) -> Fit:
    weight = np.ones(len(table)) if weight is None else weight
    lines = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    fitted = [own[:: len(table) // _MOST_ROWS + 1] for own in lines]
    totals = np.array([weight[own].sum() for own in fitted])
    sums = np.array([weight[own] @ table[own] * centred for own in fitted])
    products = np.array([(table[own].T * weight[own]) @ table[own] for own in fitted])

    def candidates(chosen: Flags) -> tuple[Floats, Floats]:
        mean = sums[chosen].sum(axis=0) / totals[chosen].sum()
        weights = solve(products[chosen].sum(axis=0) / totals[chosen].sum() - np.outer(mean, mean))
        return weights, -mean @ weights

    each, stride = np.arange(len(lines)), len(table) // _ROWS_TO_CHOOSE_BY + 1
    tried = [candidates(each != fold) for fold in each]
    losses = (
        np.abs(table[own[::stride]] @ w + b[:, None]).sum(axis=1) for own, (w, b) in zip(lines, tried, strict=True)
    )
    loss = np.sum(list(losses), axis=0)
    best = len(loss) - 1 - (loss <= loss.min(axis=0) * (1 + _TOLERANCE) + 1e-12)[::-1].argmax(axis=0)

    def pick(weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        return weights[best, :, np.arange(len(best))].T, bias[best, np.arange(len(best))]

    errors = np.empty((len(table), len(best)))
    for own, fit in zip(lines, tried, strict=True):
        weights, bias = pick(*fit)
        errors[own] = table[own] @ weights + bias
    return Fit(*pick(*candidates(each >= 0)), errors)
