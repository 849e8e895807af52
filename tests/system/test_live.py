"""The main job, through a real mosquitto."""

import json
import subprocess
import sys

import pytest

from forefault.history import History
from forefault.times import DAY, HOUR, MINUTE, now
from tests.support.broker import wait_for
from tests.support.daemon import Daemon
from tests.support.pumps import LIVE, as_messages, backtest_alerts, comparable, events, running
from tests.support.schemas import check_alert, check_state


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_live_alerts_equal_the_backtests(state, broker, protocol):
    plant = {"pump-1": running("pump-1", 9, [(2, 4)]), "pump-2": running("pump-2", 9)}
    expected = backtest_alerts(state, plant)
    assert events(expected) == ["raised", "cleared"]
    with broker.subscriber("forefault/#") as heard, Daemon(state, broker.port, f"mqtt.protocol={protocol}") as daemon:
        broker.publish(as_messages(plant))
        wait_for("the alerts", lambda: len(heard.json("/alert")) >= len(expected))
        daemon.until_handled(1080)
        assert daemon.stop() == 0
        wait_for("the farewell", lambda: heard.payloads("/status") == [b"online", b"offline"])
    assert heard.json("/alert") == daemon.alerts() == expected
    assert expected[0]["sensors"][0]["name"] == "bearing_temp"
    assert not heard.json("/notice")
    for alert in heard.json("/alert"):
        check_alert(alert)
    for status in heard.json("/state"):
        check_state(status)


def test_status_the_retained_state_and_metrics_agree_and_none_outlives_the_daemon(state, broker, cli):
    plant = {"pump-1": running("pump-1", 3, [(2, 4)]), "pump-9": running("pump-9", 3)}
    expected = {"pump-1": "alerting", "pump-2": "warming_up", "pump-9": "learning"}
    with Daemon(state, broker.port) as daemon, broker.subscriber("forefault/+/state") as heard:
        broker.publish(as_messages(plant))
        for asset in plant:
            daemon.until_asset(asset, last_reading=LIVE + 3 * HOUR - MINUTE)
        for asset, named in expected.items():
            shown = daemon.until_asset(asset, state=named)
            told = {"state": named, "reason": shown.reason, "score": shown.score}.items()
            wait_for(asset, lambda a=asset, t=told: any(t <= one.items() for one in heard.json(f"{a}/state")[-1:]))
            assert daemon.metric("forefault_score", asset=asset) == shown.score
            assert daemon.metric("forefault_asset_state", asset=asset, state=named) == 1
        assert 6 * DAY < daemon.asset("pump-9").learning_left < 7 * DAY
        assert "pump-1" in cli("status").output
        assert daemon.stop() == 0
        assert daemon.asset("pump-1").state == "no_data"
        wait_for("the last states", lambda: heard.json("pump-1/state")[-1]["state"] == "no_data")
        assert heard.json("pump-1/state")[-1]["score"] is None
        assert heard.json("pump-1/state")[-1]["alerts"]


def test_unreadable_messages_are_counted_logged_and_skipped(state, broker):
    with Daemon(state, broker.port, "limits.payload_bytes=1000") as daemon:
        bad = [("sensors/junk", b"{\xff"), ("sensors/huge", b"1" * (5 << 20))]
        broker.publish([*bad, *as_messages({"pump-1": running("pump-1", 2)})])
        daemon.until_asset("pump-1", state="normal")
        assert daemon.metric("forefault_rejections_total", reason="unreadable") == 1
        assert daemon.metric("forefault_rejections_total", reason="too_large") == 1
        assert "sensors/junk" in daemon.log


def test_values_without_a_time_keep_their_order_when_they_arrive_together(state, broker):
    with Daemon(state, broker.port) as daemon:
        daemon.stop()
        broker.publish(("sensors/valve/position", number) for number in range(8))
        daemon.start()
        daemon.until_handled(8)
        daemon.stop()
    assert History(state).readings("valve").values[:, 0].tolist() == list(range(8))


def test_names_from_the_wire_stay_text(tmp_path, broker):
    state = tmp_path / "deep" / "state"
    config = tmp_path / "config.yaml"
    config.write_text('sources: [{topic: "gateway"}, {topic: "#"}]\ntags: {rules: [{match: "{asset}:{sensor}"}]}')
    with broker.subscriber("forefault/+/state") as heard, Daemon(state, broker.port, config=config) as daemon:
        broker.publish([("gateway", {"ts": now(), "../../x:flow": 1, "a/#:flow": 2})])
        wait_for("both states", lambda: {one["asset"] for one in heard.json()} == {"../../x", "a/#"})
        assert daemon.stop() == 0
    assert sorted(History(state).assets()) == ["../../x", "a/#"]
    assert not list(tmp_path.glob("x*")) + list(tmp_path.glob("deep/x*"))


def test_repeated_late_and_misdated_readings_are_counted_and_harm_no_other(state, broker):
    plant = {"pump-1": running("pump-1", 8, [(2, 3)])}
    first, second = as_messages(plant, 0, 1), as_messages(plant, 1)
    second[0], second[1] = second[1], second[0]
    broker.publish(first[:1], retain=True)
    misdated = [("sensors/pump-1", {"ts": LIVE + days * DAY, "flow": 1, "bearing_temp": 1}) for days in (3000, 3001)]
    with broker.subscriber("forefault/+/alert") as heard, Daemon(state, broker.port) as daemon:
        broker.publish([*first[1:], first[-1], *misdated])
        daemon.until_handled(len(first) + 3)
        broker.publish(second[:2])
        daemon.until_handled(len(first) + 5)
        broker.publish(second[2:])
        daemon.until_handled(len(first + second) + 3)
        broker.publish(first[:1])
        daemon.until("the late one is counted", lambda: daemon.metric("forefault_irregular_total", fate="late"))
        for fate in ("retained", "duplicate", "out_of_order", "future"):
            assert daemon.metric("forefault_irregular_total", fate=fate), fate
        wait_for("the alerts", lambda: comparable(heard.json("pump-1/alert")) == backtest_alerts(state, plant))
        assert daemon.stop() == 0
    assert len(History(state).readings("pump-1")) == 8 * 60 + 2


def test_shadow_mode_records_alerts_and_publishes_none(state, broker):
    plant = {asset: running(asset, 3, [(2, 4)]) for asset in ("pump-1", "pump-2")}
    with broker.subscriber("forefault/+/alert") as heard:
        with Daemon(state, broker.port, "assets.pump-1.alerts.shadow=true") as daemon:
            broker.publish(as_messages(plant, 0, 3))
            daemon.until_handled(360)
            assert daemon.stop() == 0
        broker.publish([("forefault/end/alert", {"asset": "end"})])
        wait_for("the end", lambda: heard.json("end/alert"))
    assert {alert["asset"] for alert in daemon.alerts()} == {"pump-1", "pump-2"}
    assert {alert["asset"] for alert in heard.json()} == {"pump-2", "end"}


def test_daemons_share_a_plant_by_topic(state, broker, tmp_path):
    def shard(name, folder):
        return Daemon(folder, broker.port, f"daemon.name={name}", f'sources=[{{topic: "{name}/{{asset}}"}}]')

    with (
        broker.subscriber("forefault/status/+") as heard,
        shard("north", state) as north,
        shard("south", tmp_path / "south") as south,
    ):
        broker.publish([("north/pump-1", {"flow": 1}), ("south/fan-1", {"flow": 1}), ("south/fan-2", {"flow": 1})])
        south.until_asset("fan-2", state="learning")
        north.until_handled(1)
        assert north.asset("fan-1") is None
        assert north.metric("forefault_reconnects_total") == south.metric("forefault_reconnects_total") == 0
        north.kill()
        wait_for("the last will", lambda: heard.payloads("north") == [b"online", b"offline"])
        assert heard.payloads("south") == [b"online"]


def test_the_daemon_imports_neither_training_code_nor_pandas():
    script = "import sys, json, daemon.verbs.run, daemon.service; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout)
    assert not [name for name in modules if name.startswith(("pandas", "torch", "lstm_model.training"))]
