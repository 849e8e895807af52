import json

import pytest

from daemon.discovery.checks import of_stream
from daemon.discovery.listening import StreamTally
from forefault.settings import settings_from
from forefault.simulation import pump
from forefault.times import DAY, now
from lstm_model.training.train import train_model
from lstm_model.versions import ModelStore
from tests.support.broker import free_port
from tests.support.decoding import T, message


@pytest.fixture(scope="module")
def model():
    return train_model(pump(DAY), settings_from({"model": {"architecture": "linear"}}))


@pytest.fixture
def store(tmp_path, model):
    store = ModelStore(tmp_path / "state")
    store.save("pump-7", model)
    return store


def check(cli, port, *settings, status=0):
    """The findings that are not ok. Retained messages come before the answer to its test of publishing."""
    overrides = [word for setting in (f"mqtt.port={port}", *settings) for word in ("--set", setting)]
    report = json.loads(cli("check", "--json", "--for", "1ms", *overrides, status=status).stdout)
    assert report["ok"] == (status == 0)
    return "\n".join(" ".join(one.values()) for one in report["findings"] if one["level"] != "ok")


def row(model, without=None, **more):
    return {name: 1 for name in model.layout.names if name != without} | {"ts": now()} | more


def test_all_is_well(cli, broker, store, model):
    broker.publish([("sensors/pump-7", row(model))], retain=True)
    assert check(cli, broker.port) == ""


def test_sensor_that_the_stream_lacks_is_named_with_its_likely_new_name(cli, broker, store, model):
    broker.publish([("sensors/pump-7", row(model, "bearing_temp", BearingTemp=60))], retain=True)
    found = check(cli, broker.port, status=1)
    assert "expects bearing_temp, which the stream lacks. Is BearingTemp the same" in found


def test_sensor_missing_from_a_whole_row_is_a_problem_but_one_not_yet_due_is_not(cli, broker, store, model):
    broker.publish([("sensors/pump-7/flow", "1")], retain=True)
    assert "not heard yet" in check(cli, broker.port)
    broker.publish([("sensors/pump-7", row(model, "vibration"))], retain=True)
    assert "expects vibration, which the stream lacks" in check(cli, broker.port, status=1)


def test_misspelt_names_and_stream_faults_are_reported(cli, broker, store, model):
    broker.publish([("sensors/Pump_7", row(model)), ("sensors/x", "{")], retain=True)
    found = check(cli, broker.port, "sensors.flwo.unit=m3/h", "assets.pmup.threshold=4", status=1)
    for words in ("Is Pump_7 the same as pump-7?", "flwo", "pmup", "sensors/x: not JSON"):
        assert words in found


def test_models_of_which_no_live_asset_has_one_are_a_problem(cli, broker, store, model):
    broker.publish([("sensors/P7", row(model))], retain=True)
    assert "No live asset has a model. The models are for pump-7, and the stream has P7." in check(
        cli, broker.port, status=1
    )
    store.save("P7", model)
    assert "Not heard from, though there is a model: pump-7" in check(cli, broker.port)


def test_model_that_does_not_fit_or_is_damaged_is_a_problem(cli, broker, store):
    assert "window" in check(cli, broker.port, "window=1h", status=1)
    (store.folder("pump-7") / "v1" / "weights.safetensors").write_bytes(b"x")
    assert "checksum" in check(cli, broker.port, status=1)


def test_clock_skew_is_reported():
    tally = StreamTally(settings_from({}))
    tally.add(message("sensors/p1", {"ts": T, "flow": 1}, arrival=T + DAY))
    assert "sensors/p1: times are up to 1d behind" in list(of_stream(tally, [], 1000))[-1].text


def test_absent_broker_is_a_problem(cli):
    assert "problem broker" in check(cli, free_port(), status=1)


def test_wrong_password_and_read_only_user_are_told_apart(cli, start_broker, monkeypatch):
    broker = start_broker(users={"ff": "right"}, acl="user ff\ntopic read forefault/#\n")
    monkeypatch.setenv("FOREFAULT_MQTT_PASSWORD", "wrong-secret")
    found = check(cli, broker.port, "mqtt.username=ff", status=1)
    assert "password" in found
    assert "wrong-secret" not in found
    monkeypatch.setenv("FOREFAULT_MQTT_PASSWORD", "right")
    found = check(cli, broker.port, "mqtt.username=ff", status=1)
    assert "Publishing under forefault/ is refused" in found
    assert "deny a subscription in silence" in found


def test_settings_only_finds_a_missing_tag_list_and_a_source_that_is_never_used(cli):
    assert "ok" in cli("check", "--settings-only").stdout
    assert "none.csv" in cli("check", "--settings-only", "--set", "tags.file=none.csv", status=2).stderr
    shadowed = 'sources=[{topic: "a/#"}, {topic: "a/{asset}"}]'
    assert "sources[1] is never used" in cli("check", "--settings-only", "--set", shadowed, status=1).stdout
