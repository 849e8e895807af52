"""Each way of going blind or mute is reported as what it is."""

import json
import signal
import time
from pathlib import Path

import msgspec
import pytest

from daemon.demo.stage import EmbeddedBroker
from daemon.store.reader import read_notices
from daemon.store.writer import open_store
from forefault.history import History
from forefault.pipeline.monitor import Monitor
from forefault.settings import settings_from
from forefault.times import format_time, now, parse_time
from tests.support import faults
from tests.support.broker import Broker, free_port, program, wait_for
from tests.support.daemon import Daemon
from tests.support.pumps import LIVE, as_messages, backtest_alerts, comparable, events, running
from tests.support.relay import Relay

USERS = {"forefault": "a", "plant": "b"}
AS_FOREFAULT = {"env": {"FOREFAULT_MQTT_PASSWORD": "a"}}
IMPATIENT = ("alerts.no_data_after=2s", "stream.lateness=0s")


def notices(state):
    return [(notice["kind"], notice["event"]) for notice in read_notices(state)]


def until_problem(daemon, problem, present=1):
    daemon.until(f"{problem} is {present}", lambda: daemon.metric("forefault_problem", problem=problem) == present)


def until_blind(daemon, words):
    daemon.until(f"pump-1 shows {words}", lambda: words in daemon.until_asset("pump-1", state="no_data").reason)


def acl(*lines):
    return "\n".join(["user plant", "topic readwrite #", "user forefault", *lines, ""])


def test_quiet_asset_raises_no_data_and_exports_no_stale_score(state, broker):
    with broker.subscriber("forefault/#") as heard, Daemon(state, broker.port, *IMPATIENT) as daemon:
        wait_for("the alert", lambda: events(heard.json("pump-1/alert"), "no_data") == ["raised"])
        daemon.until_asset("pump-1", state="no_data")
        assert daemon.metric("forefault_score") is None


def test_broker_outage_is_one_notice_and_no_asset_looks_healthy_meanwhile(state, broker):
    plant = {asset: running(asset, 2) for asset in ("pump-1", "pump-2")}
    with broker.subscriber("forefault/#") as heard, Daemon(state, broker.port) as daemon:
        broker.publish(as_messages(plant))
        daemon.until_handled(240)
        broker.stop()
        for asset in plant:
            assert "broker" in daemon.until_asset(asset, state="no_data").reason
        assert daemon.metric("forefault_score") is None
        assert (daemon.get("/readyz")[0], daemon.get("/healthz")[0]) == (503, 200)
        broker.start()
        daemon.until_asset("pump-1", state="normal")
        wait_for("both notices", lambda: len({notice["seq"] for notice in heard.json("/notice")}) == 2)
    assert notices(state) == [("disconnected", "raised"), ("disconnected", "cleared")]
    assert not daemon.alerts()


def test_cut_cable_is_no_assets_silence(state, broker):
    """The connection looks sound for longer than the asset may be quiet."""
    patience = ("alerts.no_data_after=4s", "stream.lateness=0s", "mqtt.keepalive=3s")
    with Relay(broker.port) as relay, Daemon(state, relay.port, *patience) as daemon:
        relay.cut()
        early = daemon.alerts()  # None, unless this machine is very slow.
        until_problem(daemon, "disconnected")
        assert daemon.alerts() == early
        relay.mend()
        daemon.until("silence counts again", lambda: events(daemon.alerts(), "no_data") == ["raised"] * 2)


def test_daemon_starts_without_a_broker_and_says_so(state):
    with Daemon(state, free_port(), wait=False) as daemon:
        daemon.until("it says why", lambda: "cannot be reached" in daemon.get("/readyz")[1])
        until_blind(daemon, "cannot be reached")
        assert daemon.stop() == 0


def test_broker_without_mqtt_5_gets_3_1_1_and_a_lasting_session(state, broker):
    with Relay(broker.port, old=True) as relay, Daemon(state, relay.port) as daemon:
        assert "MQTT 3.1.1" in daemon.log
        daemon.kill()
        broker.publish(as_messages({"pump-1": running("pump-1", 1)}))
        daemon.start()
        daemon.until_handled(60)


def test_broker_that_never_answers_mqtt_5_gets_3_1_1(state):
    with EmbeddedBroker() as port, Daemon(state, port) as daemon:
        assert "MQTT 3.1.1" in daemon.log


def test_broker_that_forgot_the_session_is_reported_and_subscribed_to_again(state, tmp_path):
    with Broker(tmp_path, shipped=False) as broker, Daemon(state, broker.port) as daemon:
        broker.kill()
        broker.start()
        until_problem(daemon, "session_lost")
        with broker.subscriber("forefault/#") as heard:
            wait_for("what was retained", lambda: b"online" in heard.payloads("status") and heard.json("pump-2/state"))
        broker.publish([("sensors/pump-1/flow", "1")])
        daemon.until_handled(1)


def test_subscription_that_looks_granted_and_delivers_nothing_is_reported(state, tmp_path):
    with (
        Broker(tmp_path, users=USERS, acl=acl("topic write forefault/#", "topic read sensors/fan/#")) as broker,
        Daemon(
            state, broker.port, "mqtt.username=forefault", "daemon.silent_after=1s", **AS_FOREFAULT, wait=False
        ) as daemon,
    ):
        daemon.until("it is connected", lambda: daemon.metric("forefault_connected"))
        broker.publish([("sensors/pump-1/flow", "1")], user="plant")
        until_problem(daemon, "silent")
        status, body = daemon.get("/readyz")
        assert (status, "ACL" in body) == (503, True)
        daemon.kill()
        daemon.start(wait=False)
        daemon.until("it is connected again", lambda: daemon.log.count("Nothing has arrived") == 2)
        assert notices(state) == [("silent", "raised")]
        broker.publish([("sensors/fan/flow", "1")], user="plant")
        daemon.until("the silence ends", lambda: ("silent", "cleared") in notices(state))


def test_retained_copy_ends_no_silence_and_a_restart_makes_no_asset_heard(state, broker):
    broker.publish([("sensors/pump-1/flow", "1")], retain=True)
    with Daemon(state, broker.port, "mqtt.protocol='3.1.1'", "daemon.silent_after=1s", wait=False) as daemon:
        daemon.until_handled(1)
        until_problem(daemon, "silent")
        heard = daemon.asset("pump-1").last_heard
        daemon.stop()
        daemon.start(wait=False)
        daemon.until_handled(1)
        daemon.stop()
    assert notices(state) == [("silent", "raised")]
    assert (daemon.asset("pump-1").last_heard, daemon.asset("pump-2").last_heard) == (heard, None)


def test_refusal_is_not_called_over_while_the_broker_cannot_be_asked(state, tmp_path):
    with (
        Broker(tmp_path, users=USERS, acl=acl("topic read sensors/#")) as broker,
        Daemon(state, broker.port, "mqtt.username=forefault", **AS_FOREFAULT, wait=False) as daemon,
    ):
        until_problem(daemon, "publish_refused")
        daemon.stop()
        broker.stop()
        daemon.start(wait=False)
        daemon.until("it says why", lambda: ("disconnected", "raised") in notices(state))
    assert ("publish_refused", "cleared") not in notices(state)


def test_refused_subscription_is_reported(state, tmp_path):
    # Only mosquitto's dynamic security refuses in the SUBACK.
    prefix = Path(program("mosquitto", system=True)).parents[1]
    plugins = [*prefix.glob("lib/mosquitto_dynamic_security.so"), *prefix.glob("lib/*/mosquitto_dynamic_security.so")]
    rules = {"publishClientSend": True, "publishClientReceive": True, "subscribe": False, "unsubscribe": True}
    (tmp_path / "rules.json").write_text(json.dumps({"defaultACLAccess": rules}))
    extra = f"plugin {plugins[0]}\nplugin_opt_config_file {tmp_path / 'rules.json'}"
    with Broker(tmp_path, extra=extra, system=True) as broker, Daemon(state, broker.port, wait=False) as daemon:
        until_problem(daemon, "subscription_refused")
        until_blind(daemon, "refused the subscription to sensors/")
        assert daemon.get("/readyz")[0] == 503


def test_refused_alerts_wait_in_order_over_a_kill_and_hold_up_no_other_asset(state, tmp_path):
    plant = {asset: running(asset, 8, [(2, 3)]) for asset in ("pump-1", "pump-2")}
    expected = backtest_alerts(state, plant)
    with (
        Broker(tmp_path, users=USERS, acl=acl("topic readwrite #", "topic deny forefault/pump-1/alert")) as broker,
        broker.subscriber("forefault/+/alert", user="plant") as heard,
        Daemon(state, broker.port, "mqtt.username=forefault", **AS_FOREFAULT) as daemon,
    ):
        broker.publish(as_messages(plant), user="plant")
        wait_for("pump-2's alerts", lambda: "cleared" in events(heard.json()))
        daemon.until_handled(960)
        daemon.kill()
        daemon.start(wait=False)
        until_problem(daemon, "publish_refused")
        assert "forefault/pump-1/alert" in daemon.get("/readyz")[1]
        assert not heard.json("pump-1/alert")
        (broker.folder / "acl").write_text(acl("topic readwrite #"))
        broker.process.send_signal(signal.SIGHUP)
        wait_for("all alerts", lambda: comparable(heard.json()) == expected)
        until_problem(daemon, "publish_refused", 0)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_duplicate_client_id_is_reported(tmp_path, broker, protocol):
    settings = ("mqtt.client_id=twin", f"mqtt.protocol={protocol}")
    with Daemon(tmp_path / "state", broker.port, *settings) as daemon, broker.client("twin"):
        until_problem(daemon, "duplicate_client_id")
        assert "client id twin" in daemon.get("/readyz")[1]


@pytest.mark.parametrize("fault", [faults.in_a_callback, faults.in_the_endpoint, faults.in_the_history_thread])
def test_daemon_exits_with_a_failure_if_any_part_dies(state, broker, fault):
    with Daemon(state, broker.port, fault=fault, wait=False) as daemon:
        assert daemon.process.wait(90) == 1
    assert "Broken on purpose" in daemon.log


def test_fault_in_scoring_one_asset_shows_and_stops_no_other(state, broker):
    with Daemon(state, broker.port, fault=faults.in_scoring_pump_1) as daemon:
        broker.publish(as_messages({asset: running(asset, 2) for asset in ("pump-1", "pump-2")}))
        assert "Scoring failed" in daemon.until_asset("pump-1", state="model_error").reason
        daemon.until_asset("pump-2", state="normal")


def test_a_link_that_keeps_dropping_does_not_hold_back_no_data(state, broker):
    patience = ("alerts.no_data_after=3s", "stream.lateness=0s")
    with Relay(broker.port) as relay, Daemon(state, relay.port, *patience) as daemon:
        for _ in range(2):  # A third drop so soon would look like a twin's doing.
            time.sleep(1.2)
            relay.mend()
            dropped = now()
        daemon.until("the alerts", lambda: len(daemon.alerts()) == 2)
    assert all(parse_time(alert["since"]) < dropped - 1000 for alert in daemon.alerts())


def test_assets_that_go_silent_together_are_one_alert_and_one_that_stays_silent_gets_its_own(tmp_path, broker):
    names = [f"fan-{number}" for number in range(5)]
    settings = ("alerts.no_data_after=2s", "stream.lateness=0s", "window=2s", "step=1s")

    def heard_from(assets):
        broker.publish((f"sensors/{name}", {"ts": now() - age, "flow": 1}) for name in assets for age in (1500, 700, 0))

    with broker.subscriber("forefault/+/alert") as heard, Daemon(tmp_path / "state", broker.port, *settings) as daemon:
        heard_from(names)
        daemon.until("each has its alert", lambda: len(daemon.alerts()) == 5)
        assert {daemon.asset(name).state for name in names} == {"no_data"}
        daemon.kill()
        daemon.start()
        heard_from(names[:4])
        wait_for("the last one's alert", lambda: heard.json("fan-4/alert"))
    told = [(alert["asset"], alert["event"], alert["assets"]) for alert in comparable(heard.json())]
    assert told[:2] == [("fan-0", "raised", names), ("fan-0", "cleared", [])]
    assert told[-1] == ("fan-4", "raised", [])
    assert all(name in heard.json()[0]["summary"] for name in names)
    assert not heard.json("fan-1/alert")


def test_junk_topics_are_one_notice_lock_no_model_out_and_expire(state, broker):
    with Daemon(state, broker.port, "limits.assets=30", "assets.valve.threshold=4", *IMPATIENT) as daemon:
        broker.publish((f"sensors/junk-{number}", {"x": 1}) for number in range(50))
        broker.publish([*as_messages({"pump-1": running("pump-1", 1)}), ("sensors/valve", {"x": 1})])
        daemon.until_asset("pump-1", last_reading=LIVE + 59 * 60_000)
        daemon.until("they are gone", lambda: daemon.asset("junk-0") is None and daemon.asset("valve"))
    assert notices(state) == [("junk_topics", "raised")]
    assert not [alert for alert in daemon.alerts() if alert["asset"].startswith("junk")]


@pytest.mark.parametrize(("queue", "lost"), [(60, True), (1000, False)])
def test_what_the_brokers_queue_could_not_hold_is_named(tmp_path, queue, lost):
    """The daemon is away for 40 minutes. Its clock skips them, as the readings' does."""
    state, start = tmp_path / "state", now()

    def minutes(first, end):
        times = range(start + first * 60_000, start + end * 60_000, 60_000)
        broker.publish((f"sensors/fan-{n}", {"ts": moment, "flow": 1}) for moment in times for n in range(3))

    with Broker(tmp_path, shipped=False, extra=f"max_queued_messages {queue}") as broker:
        with Daemon(state, broker.port) as daemon:
            minutes(-9, 1)
            daemon.until_handled(30)
            daemon.stop()
        minutes(1, 40)
        with Daemon(state, broker.port, fault=faults.forty_minutes_later) as daemon:
            daemon.until_handled(60)
            minutes(40, 43)
            daemon.until_asset("fan-2", last_reading=start + 42 * 60_000)
            daemon.stop()
    said = [notice["summary"] for notice in read_notices(state)]
    period = " to ".join(format_time((start + minute * 60_000) // 1000 * 1000) for minute in (20, 40))
    assert [period in text and "max_queued_messages" in text for text in said] == [True] * lost


def test_a_backlog_without_times_is_recorded_and_not_scored_as_if_it_were_the_present(state, broker):
    lines = [msgspec.json.decode(payload) for _, payload in as_messages({"pump-1": running("pump-1", 0.5)})]
    untimed = [("sensors/pump-1", {key: value for key, value in line.items() if key != "ts"}) for line in lines]
    with Daemon(state, broker.port) as daemon:
        daemon.stop()
    broker.publish(untimed)
    with Daemon(state, broker.port, fault=faults.forty_minutes_later) as daemon:
        daemon.until_handled(30)
        daemon.stop()
    with open_store(state) as store:
        monitor = Monitor("pump-1", settings_from(), None, msgspec.msgpack.decode(dict(store.snapshots())["pump-1"])[2])
    monitor.finish()
    assert (len(History(state).readings("pump-1")), monitor.counts.readings) == (30, 6)
    assert "not scored" in daemon.log
