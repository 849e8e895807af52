"""The forecast of the next row from the window before it. What it did not foresee is the surprise.

It reads changes alone, so a lasting offset surprises it once and then no more: that is the residual's business.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from forefault.readings import Floats, Times
from lstm_model.detector.inputs import FARTHEST, RunningSums, bounded, filled

_EXPLAINS_TO = 0.1  # When sensors jump together, as at a start, they explain each other's jump only to this share.


@dataclass(frozen=True, slots=True)
class Forecaster:
    weights: Floats  # [2 × sensors, sensors]: the latest change, and the distance from the window's mean, to the next
    whitening: Floats  # [sensors, sensors]: forecast errors to what the other sensors' errors do not explain of each
    sigma: Floats  # [sensors]: of that, which is the surprise's unit
    error_sigma: Floats  # [sensors]: of the plain forecast error

    def surprises(self, sums: RunningSums, rows: Times, window: int) -> Floats:
        """[rows, sensors], in σ; NaN for a sensor that lacks its latest rows."""
        change, terms = changes(sums, rows, window)
        sensors = len(self.sigma)
        if not sums.complete:
            terms[:, sensors:][sums.patchy(rows - window, rows)] = np.nan
        if sums.complete or not np.isnan(change.sum() + terms.sum()):  # A gap may lie before the window.
            errors = change - terms @ self.weights
            return tempered(errors @ self.whitening, errors, self.sigma)
        errors = change - filled(terms) @ self.weights
        absent = np.isnan(errors + terms[:, :sensors] + terms[:, sensors:])
        errors = np.where(absent, 0, errors)
        # What an absent sensor would have explained stays in the others. It may have moved as far as they did.
        unexplained = absent @ (self.error_sigma[:, None] * self.whitening) ** 2
        moved = np.abs(filled(terms)).max(axis=1, keepdims=True)
        unforeseen = moved**2 * (np.isnan(terms) @ (self.weights @ self.whitening) ** 2)
        sigma = np.sqrt(self.sigma**2 + unexplained + unforeseen)
        return np.where(absent, np.nan, tempered(errors @ self.whitening, errors, sigma))

    def spill(self) -> Floats:
        """[sensors, sensors]: the most surprise that one σ of it in a sensor gives each other one."""
        lagging = np.abs(self.weights @ self.whitening).reshape(2, *self.whitening.shape).sum(axis=0)
        spill = np.minimum((np.abs(self.whitening) + lagging) * self.sigma[:, None] / self.sigma, 1)
        return spill * (1 - np.eye(len(spill)))

    def echo(self) -> Floats:
        """The same for a step of one σ while it is in the window, when the sensor itself surprises no more."""
        echo = np.abs(self.weights[len(self.sigma) :] @ self.whitening) * self.sigma[:, None] / self.sigma
        return echo * (1 - np.eye(len(echo)))

    def run_on(self, past: Floats, horizon: int) -> Floats:
        """The rows after windows with nothing missing: [n, rows, sensors] -> [n, horizon, sensors]."""
        length, total = past.shape[1], past.sum(axis=1)
        rows = np.concatenate([past, np.empty((len(past), horizon, past.shape[2]))], axis=1)
        for row in range(length, length + horizon):
            last = rows[:, row - 1]
            terms = np.concatenate([last - rows[:, row - 2], last - total / length], axis=1)
            rows[:, row] = bounded(last + terms @ self.weights, FARTHEST)
            total += rows[:, row] - rows[:, row - length]
        return rows[:, length:]


def changes(sums: RunningSums, rows: Times, window: int) -> tuple[Floats, Floats]:
    """Each row's change from the one before, and the terms that forecast it."""
    last = sums.rows[rows - 1]
    terms = np.concatenate([last - sums.rows[rows - 2], last - sums.means(rows - window, rows)], axis=1)
    return sums.rows[rows] - last, terms


def tempered(unexplained: Floats, errors: Floats, sigma: Floats) -> Floats:
    return bounded(unexplained / np.sqrt(sigma**2 + (_EXPLAINS_TO * (errors - unexplained)) ** 2), FARTHEST)
