import numpy as np

from forefault.readings import Readings
from forefault.simulation import pump, write_csv
from forefault.times import DAY, HOUR

RULES = ("--set", 'tags.rules=[{match: air, asset: "pump*", sensor: ambient}]')


def test_shared_sensor_in_a_file_of_its_own_reaches_each_backtest(cli, tmp_path):
    own = pump(DAY)
    air = Readings(("air",), own.times, 9 + np.sin(own.times[:, None] / (4 * HOUR)))
    files = [write_csv(own, tmp_path / "pump.csv"), write_csv(air, tmp_path / "weather.csv")]
    cli("train", *files, *RULES, "--set", "model.architecture=linear")
    for out, given in (("with", files), ("without", files[:1])):
        cli("backtest", *given, *RULES, "--out", tmp_path / out)
    said = [(tmp_path / out / "pump.alerts.jsonl").read_text() for out in ("with", "without")]
    assert ["ambient" in alerts for alerts in said] == [False, True]
    assert "ambient" in cli("forecast", *files, *RULES, "--out", tmp_path).stdout
