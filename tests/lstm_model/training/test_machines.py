"""Healthy machines that are awkward to learn. Each must stay quiet, and still show a fault."""

import numpy as np
import pytest

from forefault.readings import Readings
from forefault.simulation import START, compressor, duty_standby, mixer, pump, with_offset, with_value
from forefault.simulation.signals import Chance
from forefault.times import DAY, HOUR, MINUTE, WEEK
from lstm_model.training.train import train_model
from tests.support.detection import LATER, backtest, column, raised, settings, with_sensors

WHOLE = LATER + 3 * DAY - START
FAULT = LATER + 2 * DAY + HOUR


def learns(readings, sensor, offset, **tree):
    model = train_model(readings.between(None, LATER), settings(**tree))
    result = backtest(model, with_offset(readings.between(LATER, None), sensor, offset, FAULT), **tree)
    first = raised(result)[0]
    assert (first.kind, first.sensors[0].name) == ("anomaly", sensor)
    assert FAULT < first.moment < FAULT + HOUR
    return model, result


def role(model, sensor):
    return next(grade.role for grade in model.description.grades.sensors if grade.name == sensor)


def daily_stops(days):
    return [(START + day * DAY + 7 * HOUR + day * 13 * MINUTE, START + day * DAY + 10 * HOUR) for day in days]


@pytest.mark.parametrize("days", [range(7), [2, 4, 5]], ids=["daily", "once in training"])
def test_stops_and_starts_seen_in_training_raise_nothing(days):
    learns(pump(WHOLE, stops=daily_stops(days)), "vibration", 3)


def test_duty_and_standby_swaps_raise_nothing():
    learns(duty_standby(WHOLE)[0], "vibration", 3)


def test_running_condition_leaves_stops_out_of_training_and_scoring():
    stops = daily_stops([4, 5])
    running = {"sensor": "speed", "above": 500, "settle": "45m"}
    _, result = learns(pump(WHOLE, stops=stops), "bearing_temp", 10, running=running)
    for start, end in stops:
        assert not ((result.decisions.times > start + 5 * MINUTE) & (result.decisions.times < end + 45 * MINUTE)).any()


@pytest.mark.parametrize("tree", [{}, {"running": {"sensor": "running"}}], ids=["as it is", "running condition"])
def test_compressor_that_cycles_every_eight_minutes(tree):
    learns(compressor(WHOLE), "current", 25, **tree)


def test_network_finds_a_fault_among_modes_at_a_smaller_size_than_the_linear_path():
    readings, sizes = mixer(WHOLE), {}
    faulty = with_offset(readings.between(LATER, None), "torque", 80, LATER + DAY, ramp=2 * DAY)
    for architecture in ("linear", "lstm"):
        model = train_model(readings.between(None, LATER), settings(model={"architecture": architecture}))
        first = raised(backtest(model, faulty))[0]
        sizes[architecture] = first.moment - LATER - DAY
    assert first.sensors[0].name == "torque"
    assert 0 < sizes["lstm"] < 0.7 * sizes["linear"]


def test_slow_sensors_and_those_that_report_on_change_work_together():
    readings = pump(WHOLE)
    pressure, last = column(readings, "pressure").copy(), np.inf
    for line, value in enumerate(pressure):
        pressure[line], last = (value, value) if abs(value - last) > 0.05 else (np.nan, last)
    temperature = np.where(readings.times % (5 * MINUTE) == 0, column(readings, "bearing_temp"), np.nan)
    temperature[readings.times == LATER + 5 * HOUR] = 400  # One spike, held for five rows.
    learns(with_sensors(readings, pressure=pressure, bearing_temp=temperature), "bearing_temp", 10)


def test_constants_counters_flags_coarse_steps_and_wild_values_do_no_harm():
    readings = pump(WHOLE)
    later, random = readings.times >= LATER + HOUR, np.random.default_rng(0)
    flow = column(readings, "flow").copy()
    flow[[100, 2000, 2001, 2002]], flow[3000:3020] = -1e42, 1e12
    readings = with_sensors(
        readings,
        flow=flow,
        setpoint=np.where(later, 50.1, 50),
        unused=later * 1e-3,
        hours=(readings.times - START) / HOUR,
        strokes=np.arange(len(readings)) % 1440.0,
        heater=(readings.times // (7 * HOUR) % 2).astype(float),
        oil_level=np.where(later, 72, np.round(70.5 + 0.3 * random.standard_normal(len(readings)))),
    )
    model, result = learns(readings, "flow", -25)
    assert result.decisions.score[result.decisions.times < FAULT].max() < 3
    roles = [role(model, name) for name in ("setpoint", "unused", "hours", "strokes", "heater", "oil_level")]
    assert roles == ["context", "context", "left out", "left out", "context", "scored"]


def test_outliers_and_one_short_fault_in_training_do_not_blind_the_model():
    episode = START + DAY, START + DAY + 2 * HOUR
    readings = with_offset(pump(WHOLE), "bearing_temp", 25, *episode)
    for hour in (5, 31, 58, 77):
        readings = with_value(readings, "bearing_temp", 900, START + hour * HOUR, START + hour * HOUR + 1)
    model, _ = learns(readings, "bearing_temp", 12)
    (left_out,) = model.description.grades.episodes
    assert left_out.sensor == "bearing_temp"
    assert episode[0] - HOUR < left_out.period[0] <= episode[0] < episode[1] <= left_out.period[1] < episode[1] + HOUR


def test_seasonal_drift_is_followed_only_where_training_showed_it():
    times, random = np.arange(START, START + 16 * WEEK, 5 * MINUTE), np.random.default_rng(0)
    season = 0.05 * (times - START) / DAY
    noise = random.normal(0, 0.05, (len(times), 2))
    readings = Readings(("water", "bearing"), times, np.array([8, 20]) + noise + np.outer(season, [1, 0]))
    model = train_model(readings.between(None, START + 10 * DAY), settings())
    later = readings.between(START + 10 * DAY, None)
    assert not backtest(model, later).alerts
    warming = with_offset(later, "bearing", 5, int(later.times[0]), ramp=100 * DAY)
    ((start, end),) = backtest(model, warming).periods()[-1:]
    assert start < later.times[0] + WEEK
    assert end > later.times[-1]


@pytest.mark.parametrize(("weather", "days"), [(1, 10), (2, 20)])
def test_wear_is_caught_on_a_bearing_that_the_weather_moves(weather, days):
    readings = pump(5 * WEEK)
    room = weather * Chance(1).wander("fronts", readings.times, DAY)
    readings = with_sensors(readings, bearing_temp=column(readings, "bearing_temp") + room)
    model = train_model(readings.between(None, START + WEEK), settings(model={"architecture": "linear"}))
    later = readings.between(START + WEEK, None)
    assert not backtest(model, later).alerts
    worn = with_offset(later, "bearing_temp", 15, START + WEEK, START + 34 * DAY, ramp=3 * WEEK)
    (life, *_) = backtest(model, worn).lives()
    assert life[0].moment < START + WEEK + days * DAY
    assert life[0].sensors[0].name == "bearing_temp"
    assert life[-1].moment > START + 34 * DAY


def test_falls_in_training_do_not_widen_a_limit_that_watches_for_a_rise():
    def noticed(change):
        readings = pump(LATER - START)
        for start in range(START, LATER, 9 * HOUR):
            readings = with_offset(readings, "bearing_temp", change, start, start + 2 * HOUR)
        grades = train_model(readings, settings(model={"architecture": "linear"})).description.grades
        return grades.sensors[readings.sensors.index("bearing_temp")].step_noticed

    assert noticed(-8) < 0.7 * noticed(8)
