"""Train on simulated machines with default settings, and see what a later stretch raises."""

import functools

import numpy as np

from forefault.pipeline.backtester import run_backtest
from forefault.readings import Readings
from forefault.settings import settings_from
from forefault.simulation import START, pump
from forefault.times import DAY
from lstm_model.training.train import train_model

LATER = START + 4 * DAY


def settings(**tree):
    return settings_from(tree).for_asset("asset")


@functools.cache
def pump_model():
    return train_model(pump(LATER - START), settings())


def backtest(model, readings, /, **tree):
    chosen = settings(**tree)
    return run_backtest(readings, model.detector(chosen), chosen, "asset")


def raised(result, kind=None):
    return [life[0] for life in result.lives(kind)]


def column(readings, sensor):
    return readings.values[:, readings.sensors.index(sensor)]


def with_sensors(readings, **columns):
    """A copy with these sensors replaced or added."""
    merged = dict(zip(readings.sensors, readings.values.T, strict=True)) | columns
    return Readings(tuple(merged), readings.times, np.column_stack(list(merged.values())))
