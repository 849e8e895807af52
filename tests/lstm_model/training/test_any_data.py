"""Whatever the data, training gives a model that scores with finite numbers, or a refusal in plain words."""

import numpy as np
import pytest

from forefault.errors import NotEnoughData
from forefault.readings import BAD, Readings
from forefault.simulation import START
from forefault.times import HOUR, MINUTE, SECOND
from lstm_model.model import Model
from lstm_model.training.train import train_model
from tests.support.detection import backtest, settings


def odd_sensor(random, lines):
    noise = random.standard_normal(lines)
    kinds = [noise, noise.cumsum(), 0 * noise, 0 * noise + 7, noise > 0, np.arange(lines), noise.round(), noise > 2.8]
    values = kinds[random.integers(len(kinds))] * random.choice([1, 1, 1e-9, 1e20]) + random.choice([0, 0, 50, -1e6])
    values = values.astype(float)
    values[random.random(lines) < random.choice([0, 0, 0.01, 0.6])] = random.choice([np.nan, BAD, -1e42, 1e25])
    return values


def odd_asset(seed):
    random = np.random.default_rng(seed)
    every = random.choice([20 * SECOND, MINUTE, 7 * MINUTE, 10 * MINUTE, HOUR])
    times = START + every * np.arange(random.choice([3, 19, 31, 200, 400, 900]))
    times = times[times % (40 * every) < random.choice([2, 5, 30, 40, 40, 40]) * every]
    columns = [odd_sensor(random, len(times)) for _ in range(random.choice([1, 2, 5, 25]))]
    tree = {
        "step": str(random.choice(["5m", "5m", "30m", "1m"])),
        "model": {"scaling": str(random.choice(["standard", "robust", "min-max"])), "width": 4},
        "training": {"epochs": 1, "epoch_examples": 64},
        "sensors": {"s0": [{}, {}, {"direction": "high"}, {"min_deviation": 1}][random.integers(4)]},
    }
    return Readings(tuple(f"s{n}" for n in range(len(columns))), times, np.column_stack(columns)), tree


def check(seed):
    readings, tree = odd_asset(seed)
    try:
        model = Model.from_files(train_model(readings, settings(**tree)).to_files(), "v1")
    except NotEnoughData:
        return False
    upside_down = Readings(readings.sensors, readings.times, 1 - readings.values[::-1])
    for recording in (readings, upside_down):
        decisions = backtest(model, recording, **tree).decisions
        assert ((decisions.score >= 0) & (decisions.score < 100)).all(), seed
        assert np.isfinite(decisions.share).all(), seed
    assert np.isfinite(model.spread).all(), seed
    return True


@pytest.mark.filterwarnings("error")
def test_odd_data_trains_or_is_refused():
    assert 20 < sum(map(check, range(80))) < 80
