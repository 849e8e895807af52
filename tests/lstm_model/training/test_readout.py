from dataclasses import replace

import numpy as np
import pytest

from forefault.readings import Readings
from forefault.settings import settings_from
from forefault.simulation import START
from forefault.times import MINUTE
from lstm_model.model import Model
from lstm_model.readout import Readout
from lstm_model.training.train import train_model
from lstm_model.workbench.accuracy import windows_through

RANDOM, STEPS = np.random.default_rng(0), np.arange(2500)
VALUES = np.stack([np.sin(0.3 * STEPS) + RANDOM.normal(0, 0.1, len(STEPS)), RANDOM.normal(0, 1, len(STEPS))], axis=1)
LATER = np.arange(2000, 2490)


@pytest.fixture(scope="module")
def model():
    readings = Readings(("wave", "noise"), START + MINUTE * STEPS, VALUES)[:2000]
    settings = settings_from({"model": {"architecture": "linear", "horizon": 10}})
    return Model.from_files(train_model(readings, settings).to_files(), "v1")


def errors(model):
    misses = model.forecast(windows_through(VALUES, LATER, 30)) - windows_through(VALUES, LATER + 10, 10)
    return np.sqrt((misses**2).mean(axis=(0, 1)))


def test_the_readout_corrects_a_cycle_and_leaves_noise_alone(model):
    (wave, noise), (plain_wave, plain_noise) = errors(model), errors(replace(model, readout=Readout.nothing()))
    assert wave < 0.115 < plain_wave
    assert noise == plain_noise


def test_the_spread_is_that_of_the_corrected_forecast(model):
    assert model.spread.mean(axis=0) == pytest.approx(errors(model), rel=0.15)
