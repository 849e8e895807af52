"""Place each channel's limit, from residuals on data that the model had not seen.

A limit is a multiple of the channel's σ, taken from a quantile so that dirt does not widen it. It also clears the
usual peak of a brief channel, grows where training held few independent values, and is never under the least that
means anything.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from forefault.pipeline.detector import Layout
from forefault.readings import Flags, Floats, Times
from lstm_model.detector.channels import (
    BURST,
    LEVELS,
    MOVE,
    SURPRISES,
    Channel,
    Channels,
    Limits,
    follow_drift,
    softened,
)
from lstm_model.detector.forecaster import Forecaster
from lstm_model.detector.inputs import filled, mean_present
from lstm_model.detector.parameters import Parameters
from lstm_model.training.regression import blocks, robust_sigma

BELIEVABLE = 7.5
"""A sensor's least deviation, in σ of its precision."""

_STRETCH_WINDOWS, _FEWEST_STRETCHES = 64, 10  # The usual peak is that which four stretches in five stay under.
_GAUSSIAN_PEAK = 2.5  # σ
_TENTH = 1.645  # σ, beyond which a tenth of Gaussian values lie.
_SLUGGISH = 0.75  # Heat and vibration have a wide least limit already, and their brief excursions are smaller.
_LOPSIDED = 1.3  # One side of few values may be this much narrower by chance.
_CHAINED = 0.85
_LEVEL_TAIL, _SURPRISE_TAIL = 0.1, 0.7
_UNFORESEEN = 1.8  # Noise that counts is at least this many times the plain error of the forecast.
_FEWEST_SPANS = 3  # A channel whose span fits into training fewer times stays off.


class Scales(NamedTuple):
    """By view, in scaled units."""

    sensor: Times
    precision: Floats
    spread: Floats  # The sensor's own σ.
    harm: Floats  # 1 for heat or vibration, -1 for what harms when low, and otherwise 0.
    residual: Floats  # The σ of its residual.

    @property
    def effect(self) -> Flags:
        return self.harm != 0

    def least(self, parameters: Parameters) -> Floats:
        return np.where(self.effect, parameters.smallest_condition, parameters.smallest) * self.spread


def calibrate(
    residuals: Floats, summaries: Floats, layout: Layout, scales: Scales, forecaster: Forecaster, parameters: Parameters
) -> Limits:
    """`residuals`, [decisions, views], and `summaries`, [decisions, surprises, sensors], are weighted."""
    channels, sensors = Channels(layout), summaries.shape[2]
    summaries = summaries.copy()
    # One violent step must not make all the others look quiet.
    typical = np.minimum(summaries[:, BURST], np.quantile(filled(summaries[:, BURST]), 0.99, axis=0))
    usual = filled(mean_present(summaries, axis=0))
    usual[MOVE], usual[BURST] = 0, filled(mean_present(typical, axis=0))
    drift, growth = _drift(residuals, channels, scales, parameters)

    state, levels, surprises = channels.start(residuals.shape[1], sensors), [], []
    for first in range(0, len(residuals), channels.period):
        part = slice(first, first + channels.period)
        evidence = channels.evidence(residuals[part] - state["drift"], summaries[part], usual, state)
        channels.keep(evidence, len(evidence.level), state)
        follow_drift(state, (-drift, drift), True, parameters.drift_windows)
        levels.append(evidence.level.astype(np.float32))
        surprises.append(evidence.surprise.astype(np.float32))

    level, level_sigma = _level_limits(np.concatenate(levels), channels, scales, parameters)
    level[:, sensors:] *= parameters.second_view
    surprise = _surprise_limits(np.concatenate(surprises), channels, layout, scales, forecaster, parameters)
    return Limits(level, level_sigma, surprise, usual, drift, growth)


def _level_limits(levels: Floats, channels: Channels, scales: Scales, parameters: Parameters) -> tuple[Floats, Floats]:
    least = scales.least(parameters) * (1 + parameters.few_windows * channels.window / len(levels))
    limits, sigmas, sigma = [], [], np.zeros(len(least))
    for values, channel, span in zip(levels.swapaxes(0, 1), LEVELS, channels.level_spans, strict=True):
        # What does no harm, such as the fall after a new filter, widens no limit.
        harmful = np.where(scales.effect, scales.harm * values, np.abs(values))
        own = _sigma(values, span)
        own = np.minimum(own, _LOPSIDED * _sigma(np.maximum(harmful, 0), span, one_sided=True))
        values = np.where(scales.effect, np.maximum(harmful, -_TENTH * own), values)
        # A long span has few samples, so its σ is not believed to be much under that of the one before.
        sigma = np.maximum(own, 0 if channel.brief else _CHAINED * sigma)
        floor = np.maximum(
            BELIEVABLE * scales.precision, channel.floor ** np.where(scales.effect, _SLUGGISH, 1) * least
        )
        by_chance = _beyond_chance(values, parameters.multiple * sigma, channel, span, channels, parameters)
        limits.append(np.maximum(by_chance, floor))
        sigmas.append(np.maximum(sigma, floor / parameters.multiple))
    return np.array(limits), np.array(sigmas)


def _surprise_limits(
    surprises: Floats,
    channels: Channels,
    layout: Layout,
    scales: Scales,
    forecaster: Forecaster,
    parameters: Parameters,
) -> Floats:
    sensors = surprises.shape[2]
    least = np.maximum(BELIEVABLE * scales.precision, parameters.smallest_surprise * scales.residual)[:sensors]
    least = np.maximum(least, _UNFORESEEN * forecaster.error_sigma) / forecaster.sigma
    wider = np.where(scales.effect[:sensors], parameters.smallest_condition / parameters.smallest, 1)
    limits = []
    for values, channel, span in zip(surprises.swapaxes(0, 1), SURPRISES, channels.surprise_spans, strict=True):
        is_move = channel is SURPRISES[MOVE]
        by_sigma = parameters.surprise_multiple * _sigma(values, span, one_sided=not is_move)
        # Surprises add up: over more rows, less in each goes as far.
        floor = wider * channel.floor * least * ((span * layout.step_rows / 10) ** -0.5 if is_move else 1)
        by_chance = wider * _beyond_chance(values, by_sigma, channel, span, channels, parameters)
        limits.append(np.maximum(by_chance, floor if channel.brief else softened(floor)))
    return np.array(limits)


def _drift(residuals: Floats, channels: Channels, scales: Scales, parameters: Parameters) -> tuple[Floats, Floats]:
    """How far the residual wandered, and whether it went on in one direction, as with a season."""
    count = len(residuals)
    means = np.array([np.median(residuals[part], axis=0) for part in blocks(count, max(count // channels.period, 6))])
    wander = robust_sigma(means)
    persistence = 1 - (np.diff(means, axis=0) ** 2).mean(axis=0) / (2 * (means**2).mean(axis=0) + 1e-18)
    # What the rest of the machine explains well belongs to the machine. What it does not may be the season.
    unexplained = np.minimum(wander / np.maximum(scales.spread, 1e-9), 1)
    return parameters.drift_bound * wander, parameters.drift_growth * np.maximum(persistence, 0) * unexplained / count


def _sigma(values: Floats, span: int, *, one_sided: bool = False) -> Floats:
    settled = np.abs(values[min(span // 2, len(values) - 1) :: len(values) // 20_000 + 1])
    return np.quantile(settled, 0.95 if one_sided else 0.9, axis=0) / _TENTH


def _beyond_chance(
    values: Floats, by_sigma: Floats, channel: Channel, span: int, channels: Channels, parameters: Parameters
) -> Floats:
    """What a healthy machine does not reach."""
    count = len(values)
    if count < _FEWEST_SPANS * span:
        return np.full(values.shape[1], np.inf)
    stretches = blocks(count, max(count // (_STRETCH_WINDOWS * channels.window), _FEWEST_STRETCHES))
    peak = np.quantile([np.abs(values[part]).max(axis=0) for part in stretches], 0.8, axis=0)
    if channel.brief:  # What has a heavy tail in training has a heavier one in store.
        tail = np.clip(peak / (_GAUSSIAN_PEAK * _sigma(values, span) + 1e-12), 1, 4)
        peak = parameters.margin * peak * tail ** (_LEVEL_TAIL if channel in LEVELS else _SURPRISE_TAIL)
    changed = ((values[span:] - values[:-span]) ** 2).mean(axis=0) / (2 * (values**2).mean(axis=0) + 1e-18)
    independent = np.clip(count / span * changed, 1, count / span)
    return np.maximum(by_sigma, peak) * (1 + parameters.few_samples / independent)
