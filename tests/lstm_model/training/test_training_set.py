import numpy as np

from forefault.simulation import START, pump, with_offset
from forefault.times import DAY, HOUR, MINUTE
from lstm_model.training.train import train_model
from tests.support.detection import settings


def test_long_history_is_thinned_to_a_month_that_keeps_every_season_and_a_rare_mode():
    rare = START + 41 * DAY, START + 41 * DAY + 5 * HOUR
    readings = with_offset(pump(200 * DAY, 10 * MINUTE).select(("speed", "flow")), "speed", 1500, *rare)
    kept = train_model(readings, settings(model={"architecture": "linear"})).training_set
    assert 31 * DAY <= len(kept.times) * 10 * MINUTE <= 33 * DAY
    assert np.diff(kept.times, prepend=START, append=START + 200 * DAY).max() < 7 * DAY
    assert ((kept.times > rare[0]) & (kept.times < rare[1])).sum() >= 20
