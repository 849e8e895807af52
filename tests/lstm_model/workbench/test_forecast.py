import json

import numpy as np
import pandas as pd
import pytest

from forefault.readings import Readings
from forefault.simulation import START, pump, with_value, write_csv
from forefault.times import DAY, HOUR, MINUTE, format_time
from tests.support.browser import open_report

LATER = START + 3 * DAY


@pytest.fixture
def forecast(cli, tmp_path):
    def run(source, *options):
        file = write_csv(source, tmp_path / "pump.csv") if isinstance(source, Readings) else source
        return json.loads(cli("forecast", file, "--json", "--out", tmp_path / "out", *options).stdout)

    return run


def points(result, sensor):
    return pd.DataFrame(result["forecast"]).query("sensor == @sensor")


def test_a_forecast_follows_the_file_in_its_own_units_and_its_intervals_hold(trained, forecast, tmp_path):
    trained("model.horizon=6")
    whole = pump(DAY + 6 * MINUTE, start=LATER)
    result = forecast(whole[:-6], "--level", "0.8")
    flow, truth = points(result, "flow"), whole.values[-6:, whole.sensors.index("flow")]
    assert flow.time.tolist() == [format_time(time) for time in whole.times[-6:]]
    assert flow.forecast.to_numpy() == pytest.approx(truth, rel=0.05)
    assert ((flow.low < flow.forecast) & (flow.forecast < flow.high)).all()
    assert not result["in_sample"]
    assert result["cautions"] == []
    assert np.mean([one["coverage"] for one in result["sensors"]]) == pytest.approx(0.8, abs=0.08)

    accuracy = pd.read_csv(tmp_path / "out/pump.accuracy.csv").set_index(["sensor", "step"]).loc["flow", 6]
    seen = whole.values[29:-6, whole.sensors.index("flow")]
    assert accuracy.persistence_rmse == pytest.approx(np.sqrt(np.mean((seen[6:] - seen[:-6]) ** 2)))
    assert accuracy.rmse < accuracy.persistence_rmse
    written = pd.read_csv(tmp_path / "out/pump.forecast.csv").query("sensor == 'flow'")
    assert written.forecast.tolist() == pytest.approx(flow.forecast.tolist())


def test_intervals_widen_when_the_asset_stops_behaving_as_in_training(trained, forecast, failing_file):
    trained()
    healthy, failing = forecast(failing_file, "--until", format_time(LATER + 12 * HOUR)), forecast(failing_file)
    narrow, wide = (
        (table.high - table.low).mean() for table in (points(one, "vibration") for one in (healthy, failing))
    )
    assert wide > 3 * narrow
    assert "vibration" in "".join(failing["cautions"])
    assert min(one["coverage"] for one in failing["sensors"]) > 0.8


def test_errors_on_the_training_period_are_called_flattering_and_a_trial_avoids_them(trained, forecast, normal_file):
    trained()
    assert "flattering" in forecast(normal_file)["cautions"][0]
    trial = forecast(normal_file, "--trial", "--set", "training.epochs=1")
    assert (trial["model"], trial["in_sample"]) == ("trial", False)
    assert trial["forecasts_judged"] == pytest.approx(0.2 * 3 * 1440, abs=10)


def test_a_gap_is_not_forecast_across_and_a_dead_sensor_is_not_forecast(trained, forecast):
    trained()
    readings = Readings.join([pump(4 * HOUR, start=LATER), pump(4 * HOUR, start=LATER + DAY + 7 * HOUR)])
    result = forecast(with_value(readings, "flow", np.nan, int(readings.times[-120])))
    assert result["forecasts_judged"] < len(readings) - 30
    assert points(result, "flow").empty
    assert "No forecast for flow" in "".join(result["cautions"])
    assert len(points(result, "speed"))


@pytest.mark.parametrize(
    ("readings", "options", "status", "words"),
    [
        (pump(10 * MINUTE), (), 1, "as long as the model's window, 30m"),
        (Readings(("other",), pump(HOUR).times, np.ones((60, 1))), (), 1, "has none of them"),
        (pump(HOUR), ("--asset", "fan"), 1, "--asset (pump)"),
        (pump(HOUR), ("--model", "v9"), 1, "It has v1"),
        (pump(HOUR), ("--from", "2030-01-01"), 1, "no readings in this period"),
        (pump(HOUR), ("--trial",), 1, "first 80%"),
        (pump(HOUR), ("--level", "90"), 2, "between 0 and 1"),
    ],
)
def test_what_cannot_be_forecast_is_explained(cli, trained, tmp_path, readings, options, status, words):
    trained("model.architecture=linear")
    file = write_csv(readings, tmp_path / "pump.csv")
    assert words in cli("forecast", file, "--out", tmp_path, *options, status=status).stderr


def test_the_page_draws_offline_and_names_stay_text(cli, tmp_path):
    readings = pump(DAY).select(("flow", "current"))
    hostile = Readings(("<img src=x onerror=alert(1)>", "=1+1"), readings.times, readings.values)
    frame = pd.DataFrame(hostile.values, columns=hostile.sensors).assign(time=[*map(format_time, hostile.times)])
    frame.to_csv(tmp_path / "pump.csv", index=False)
    printed = cli("forecast", tmp_path / "pump.csv", "--trial", "--set", "training.epochs=1", "--out", tmp_path).stdout
    assert "PERSISTENCE RMSE" in printed
    assert ",'=1+1," in (tmp_path / "pump.forecast.csv").read_text()
    with open_report(tmp_path / "pump.forecast.html") as page:
        assert page.locator(".chart").count() == 4
        assert page.locator(".chart").first.locator(".js-fill").first.bounding_box()["height"] > 0
        assert page.locator("figcaption").first.inner_text() == hostile.sensors[0]
