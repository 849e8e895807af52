"""Whatever happens in whatever order, the monitor keeps its promises, and a restart changes nothing."""

import json
import random

import numpy as np
import pytest
from msgspec.structs import replace

from forefault.pipeline.messages import Action, State, encode
from forefault.readings import BAD, Readings
from forefault.times import DAY, HOUR, MINUTE, SECOND
from tests.support.monitoring import SENSORS, START, LevelDetector, Watched, settings_of, stream

SETTINGS = [
    settings_of(),
    settings_of(running={"sensor": "amps", "above": 5, "settle": "7m"}, stream={"lateness": "0s"}),
    settings_of(sensors={"temp": {"high_limit": 66}}, alerts={"escalate_after": "10m", "shadow": True}),
    settings_of(sensors={name: {"hold": "2h"} for name in SENSORS}, stream={"lateness": "40m"}),
]


def inputs(chance, layout):
    """Pairs of a monitor's method and its arguments."""
    now, skew = START, 0
    for number in range(120):
        now += chance.choice([1, SECOND, MINUTE, 10 * MINUTE, 3 * HOUR])
        verb = chance.choice(["feed"] * 10 + ["tick"] * 3 + ["resume", "act", "switch", "configure", "skew"])
        if verb == "feed":
            readings = stream(chance.choice([1, 9, 70]) * MINUTE, chance.choice([20, 60]) * SECOND, now, number)
            now = int(readings.times[-1])
            readings.values[:, chance.randrange(3)] += chance.choice([0, 0, 4, 9, -40, np.nan, BAD, 1e308])
            times = readings.times + skew + chance.choice([0] * 8 + [-HOUR, HOUR, 900 * DAY, -START])
            yield verb, (Readings(SENSORS, times, readings.values).select(SENSORS[chance.choice([0, 0, 1]) :]), now)
        elif verb == "act":
            yield verb, (Action(chance.choice(["ack", "shelve", "unshelve"]), now, "ana", until=now + HOUR),)
        elif verb == "switch":
            period = chance.choice([20 * SECOND, MINUTE, 3 * MINUTE, 10 * MINUTE])
            other = replace(layout, period=period, sensors=layout.sensors[: chance.choice([2, 3])])
            yield verb, (chance.choice([None, *[LevelDetector(other, f"v{number}")] * 4]),)
        elif verb == "configure":
            yield verb, (chance.choice(SETTINGS),)
        elif verb == "skew":
            skew = chance.choice([0, -2 * HOUR, 2 * HOUR])
        else:
            yield verb, (now,)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 25, 54, 121, 123, 148])
def test_any_inputs_in_any_order(seed):
    steady, restarted = Watched(), Watched()
    for verb, arguments in inputs(random.Random(seed), steady.detector.layout):
        idle = verb == "tick" and arguments[0] < steady.monitor.due
        for watched in (steady, restarted):
            if output := getattr(watched.monitor, verb)(*arguments):
                assert not idle
                watched.keep(output)
        assert verb != "tick" or steady.monitor.due > arguments[0]
        status = steady.monitor.status()
        assert json.loads(encode(status)) == json.loads(encode(restarted.restart().monitor.status()))
        assert status.state != State.NORMAL or (status.score is not None and not status.alerts)
        assert status.state != State.NO_DATA or status.score is None
    assert steady.alerts == restarted.alerts != []
    np.testing.assert_array_equal(steady.column("score"), restarted.column("score"))
    for identity in {alert.id for alert in steady.alerts}:
        life = [alert for alert in steady.alerts if alert.id == identity]
        assert [alert.seq for alert in life] == list(range(1, len(life) + 1))
        assert life[0].event == "raised"
        assert "cleared" not in [alert.event for alert in life[:-1]]
