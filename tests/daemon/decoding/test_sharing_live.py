"""A shared sensor through a real broker, the real daemon and a kill."""

import numpy as np

from forefault.history import History
from forefault.readings import Readings
from forefault.simulation import pump, write_csv
from forefault.times import DAY, HOUR, MINUTE, now
from tests.support.broker import Broker
from tests.support.daemon import Daemon

RULES = 'tags.rules=[{match: air, within: weather, asset: "pump-*", sensor: ambient}]'


def sent(asset, readings):
    lines = zip(readings.times.tolist(), readings.values.tolist(), strict=True)
    return [
        (time, f"sensors/{asset}", {"ts": time} | dict(zip(readings.sensors, row, strict=True))) for time, row in lines
    ]


def test_members_are_scored_and_recorded_with_it_as_a_file_would_be(cli, tmp_path):
    whole = pump(DAY + 2 * HOUR)
    times = whole.times + (now() // HOUR * HOUR - HOUR - whole.times[-1])
    own = Readings(whole.sensors, times, whole.values)
    # The weather has a slower pace, and a clock that is out of step.
    air = Readings(("air",), times[::10] - 20_000, 9 + np.sin(times[::10, None] / (4 * HOUR)).round(2))
    split = int(times[-1]) - 2 * HOUR
    files = [
        write_csv(one.between(None, split), tmp_path / name)
        for one, name in ((own, "pump-1.csv"), (air, "weather.csv"))
    ]
    cli("train", *files, "--set", RULES, "--set", "model.architecture=linear")

    stream = sent("pump-1", own.between(split, None)) + sent("weather", air.between(split - 10 * MINUTE, None))
    messages = [(topic, payload) for _, topic, payload in sorted(stream, key=lambda one: one[0])]
    with Broker(tmp_path) as broker, Daemon(tmp_path / "state", broker.port, RULES) as daemon:
        broker.publish(messages[:65])
        daemon.until_handled(65)
        daemon.kill()
        daemon.start()
        broker.publish(messages[65:])
        daemon.until_asset("pump-1", last_reading=int(times[-1]))
        assert daemon.metric("forefault_decisions_total") >= 10
        assert (daemon.asset("weather"), [one for one in daemon.alerts() if one["kind"] == "sensor"]) == (None, [])
        assert daemon.stop() == 0
    recorded = History(tmp_path / "state").readings("pump-1").select(("ambient",))
    assert recorded.times.tolist() == own.between(split, None).times.tolist()
    assert recorded.values[:, 0].tolist() == air.values[air.times.searchsorted(recorded.times) - 1, 0].tolist()
