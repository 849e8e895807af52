"""The trainer beside a running daemon and a real mosquitto."""

import json

from daemon.replay import messages_of
from forefault.history import History
from forefault.simulation import START, pump, with_offset
from forefault.times import DAY, HOUR, MINUTE
from lstm_model.versions import ModelStore
from tests.support.broker import Broker
from tests.support.daemon import Daemon

SETTINGS = ("refresh.learning_period=3d", "training.epochs=2", "refresh.blip_tolerance=2")
STEP = 5 * MINUTE


def test_from_nothing_to_a_model_an_alert_a_refresh_and_a_rollback_without_a_restart(cli, tmp_path):
    state, store = tmp_path / "state", ModelStore(tmp_path / "state")
    fault = START + 4 * DAY
    life = with_offset(pump(9 * DAY, STEP), "bearing_temp", 70, fault, fault + 4 * HOUR)
    sent = [START]

    def stream(until):
        readings = life.between(sent[-1], START + until)
        broker.publish((message.topic, message.payload) for message in messages_of({"pump": readings}))
        daemon.until("history has it all", lambda: History(state).newest("pump") == readings.times[-1])
        sent.append(START + until)

    def refresh():
        settings = [word for setting in SETTINGS for word in ("--set", setting)]
        outcome = json.loads(cli("refresh", "--json", *settings).stdout)
        return outcome["result"], outcome["version"]

    with Broker(tmp_path) as broker, Daemon(state, broker.port, *SETTINGS) as daemon:
        with broker.subscriber("forefault/pump/alert") as heard:
            stream(DAY + STEP)
            daemon.until("it counts down", lambda: (asset := daemon.asset("pump")) and "2d left" in asset.reason)
            assert (daemon.asset("pump").state, refresh()) == ("learning", ("learning", None))

            stream(3 * DAY + HOUR)
            assert refresh() == ("promoted", "v1")
            daemon.until_asset("pump", model="v1")

            stream(4 * DAY + 3 * HOUR)
            daemon.until("the alert is out and on record", lambda: heard and History(state).alerts("pump"))
            assert heard.json()[0]["sensors"][0]["name"] == "bearing_temp"
            assert refresh() == ("waiting", None)

            stream(6 * DAY)
            daemon.until("its end is on record", lambda: History(state).alerts("pump")[0].end)
            assert refresh() == ("promoted", "v2")
            daemon.until_asset("pump", model="v2")
            decisions = daemon.metric("forefault_decisions_total")

            stream(7 * DAY)
            cli("models", "rollback", "pump")
            daemon.until_asset("pump", model="v1", state="normal")

            stream(8 * DAY)
            assert (refresh(), store.current("pump")) == (("waiting", "v3"), "v1")
            steps = 2 * DAY // STEP
            daemon.until(
                "every step is scored", lambda: daemon.metric("forefault_decisions_total") >= decisions + steps
            )

        assert [message["kind"] for message in daemon.alerts() if message["event"] == "raised"] == ["anomaly"]
        assert daemon.stop() == 0
    assert len(History(state).readings("pump")) == 8 * DAY // STEP
