import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forefault.readings import Readings
from forefault.simulation import (
    START,
    UNITS,
    BearingFailure,
    Wear,
    compressor,
    duty_standby,
    mixer,
    pump,
    with_offset,
    with_value,
    write_csv,
)
from forefault.simulation.signals import Chance, lagged
from forefault.times import DAY, HOUR, MINUTE, SECOND, WEEK


def column(readings, sensor):
    return readings.values[:, readings.sensors.index(sensor)]


@given(st.sampled_from([pump, compressor, mixer]), st.integers(0, 1000), st.integers(1, 179))
def test_two_periods_of_a_machine_join_without_a_seam(machine, seed, minutes):
    cut = minutes * MINUTE
    parts = [machine(cut, MINUTE, seed=seed), machine(3 * HOUR - cut, MINUTE, seed=seed, start=START + cut)]
    whole = machine(3 * HOUR, MINUTE, seed=seed)
    assert np.array_equal(Readings.join(parts).times, whole.times)
    assert np.allclose(Readings.join(parts).values, whole.values, rtol=0, atol=0.0011)


@pytest.mark.parametrize("machine", [pump, compressor, mixer])
def test_seeds_give_different_machines_whose_sensors_have_units(machine):
    first, second = machine(HOUR, seed=1), machine(HOUR, seed=2)
    assert not np.allclose(first.values, second.values, rtol=0.01)
    assert set(first.sensors) - {"running"} <= set(UNITS)


def test_noise_is_normal_and_independent_between_times_and_sensors():
    times = np.arange(START, START + 30 * DAY, MINUTE)
    first, second = Chance(0).normal("flow", times), Chance(0).normal("current", times)
    assert abs(first.mean()) < 0.02
    assert first.std() == pytest.approx(1, abs=0.02)
    assert np.mean(np.abs(first) > 2) == pytest.approx(0.0455, abs=0.005)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.02


def test_lag_covers_63_percent_of_a_step_in_one_time_constant():
    times = np.array([-HOUR, 10 * MINUTE, 3 * HOUR])
    assert lagged(lambda points: (points > 0) * 1.0, times, 10 * MINUTE) == pytest.approx([0, 0.632, 1], abs=0.005)


def test_pump_current_follows_speed_on_a_curve_and_temperature_follows_late():
    readings = pump(WEEK)
    speed, current, temperature = (column(readings, name) for name in ("speed", "current", "bearing_temp"))
    assert 2 < np.polyfit(np.log(speed), np.log(current), 1)[0] < 3
    delays = range(1, 40)
    assert 8 <= max(delays, key=lambda rows: np.corrcoef(speed[:-rows], temperature[rows:])[0, 1]) <= 14


def test_failing_bearing_is_healthy_until_its_onset_then_heats_shakes_and_trips():
    bearing = BearingFailure(START + 4 * HOUR, START + 10 * HOUR, repaired=START + 12 * HOUR)
    healthy, failing = pump(DAY), pump(DAY, bearing=bearing)
    extra = Readings(healthy.sensors, healthy.times, failing.values - healthy.values)
    assert not extra.between(None, bearing.onset).values.any()
    late = extra.between(bearing.failure - 10 * MINUTE, bearing.failure)
    assert column(late, "bearing_temp").min() > 25
    assert column(late, "vibration").min() > 4
    assert not column(failing.between(bearing.failure + MINUTE, bearing.repaired), "flow").any()
    assert np.abs(extra.between(START + 18 * HOUR, None).values).max() < 0.01


def test_wear_shows_in_the_bearing_temperature_alone():
    extra = pump(2 * DAY, wear=Wear(START, START + DAY, rise=15)).values - pump(2 * DAY).values
    assert extra[-1] == pytest.approx([0, 0, 0, 0, 15, 0], abs=0.01)
    assert extra[12 * 60, 4] == pytest.approx(7.5, abs=0.2)


def test_exactly_one_of_a_duty_and_standby_pair_runs():
    first, second = (column(readings, "flow") > 0 for readings in duty_standby(2 * DAY, start=START + 30 * SECOND))
    assert (first != second).all()
    assert np.count_nonzero(np.diff(first)) == 3


def test_compressor_starts_every_eight_minutes_at_its_cut_in_pressure():
    readings = compressor(DAY)
    starts = np.flatnonzero(np.diff(column(readings, "running")) > 0)
    assert np.diff(readings.times[starts]).mean() == pytest.approx(8 * MINUTE, rel=0.02)
    assert column(readings, "pressure")[starts] == pytest.approx(6.5, abs=0.1)


def test_mixer_spends_its_time_in_three_recipes():
    level = column(mixer(WEEK), "level")
    shares = [np.mean(np.abs(level - set_point) < 1) for set_point in (45, 65, 85)]
    assert min(shares) > 0.2
    assert sum(shares) > 0.95


def test_sensor_faults_touch_only_their_sensor_and_period():
    healthy = pump(6 * MINUTE)
    ramped = with_offset(healthy, "flow", 10, START + MINUTE, START + 5 * MINUTE, ramp=2 * MINUTE)
    assert column(ramped, "flow") - column(healthy, "flow") == pytest.approx([0, 0, 5, 10, 10, 0])
    missing = with_value(healthy, "speed", np.nan, START + 4 * MINUTE)
    assert np.argwhere(np.isnan(missing.values)).tolist() == [[4, 0], [5, 0]]


def test_csv_has_utc_times_and_an_empty_cell_for_a_missing_reading(tmp_path):
    readings = Readings(("flow", "current"), np.array([START, START + 500]), np.array([[1.5, np.nan], [2, 3]]))
    assert write_csv(readings, tmp_path / "pump.csv").read_text().splitlines() == [
        "time,flow,current",
        "2026-01-05T00:00:00Z,1.5,",
        "2026-01-05T00:00:00.500Z,2,3",
    ]
