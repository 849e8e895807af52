import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daemon.decoding import Decoder
from daemon.replay import ReplayMessage, ReplayPublisher, messages_of
from forefault.readings import BAD, Readings
from forefault.settings import load_settings, settings_from
from forefault.simulation import START, pump, write_csv
from forefault.times import HOUR, MINUTE, format_time
from tests.support.broker import Broker, free_port, wait_for


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker


@pytest.fixture
def replay(cli, broker):
    """Run the verb, and return what a subscriber got."""

    def run(*arguments, status=0):
        with broker.subscriber("#") as heard:
            result = cli("replay", *arguments, "--speed", "max", "--set", f"mqtt.port={broker.port}", status=status)
            broker.publish([("end", "")])
            wait_for("the last message", lambda: heard and heard[-1].topic == "end")
        return result, heard[:-1]

    return run


def read_back(heard, settings):
    return Decoder(settings).decode([(one.topic, one.payload, START, False) for one in heard]).readings


@given(st.lists(st.tuples(*[st.floats(-1e9, 1e9) | st.sampled_from([np.nan, BAD])] * 2), min_size=1, max_size=20))
def test_messages_read_back_as_the_same_readings(lines):
    values = np.array([(*line, 1) for line in [(0, 0), *lines]])  # A sensor exists from its first good value.
    sent = Readings(("flow", "amps", "on"), START + MINUTE * np.arange(len(values)), values)
    heard = read_back(list(messages_of({"pump": sent})), settings_from())["pump"].select(sent.sensors)
    assert np.array_equal(heard.times, sent.times)
    assert np.array_equal(heard.values, sent.values, equal_nan=True)


def test_assets_are_interleaved_in_time_order_and_a_bad_file_stops_no_other(replay, tmp_path):
    assets = {"pump-1": pump(5 * HOUR), "pump-2": pump(5 * HOUR, 3 * MINUTE, seed=2)}
    for name, readings in assets.items():
        write_csv(readings, tmp_path / "data" / f"{name}.csv")
    (tmp_path / "data" / "notes.csv").write_text("nothing,here\n")
    result, heard = replay(tmp_path / "data", status=1)
    assert "notes.csv" in result.stderr
    assert result.stdout == "Published 400 messages, up to 2026-01-05T04:59:00Z.\n"
    times = [json.loads(message.payload)["ts"] for message in heard]
    assert times == sorted(times)
    found = read_back(heard, settings_from())
    assert all(np.array_equal(found[name].select(own.sensors).values, own.values) for name, own in assets.items())


def test_period_name_topic_and_start_can_be_chosen(replay, tmp_path):
    file = write_csv(pump(HOUR), tmp_path / "export.csv")
    period = "--from", format_time(START + 10 * MINUTE), "--until", format_time(START + 12 * MINUTE)
    _, heard = replay(file, *period, "--asset", "p#1", "--topic", "hall/{asset}", "--first-at", "2026-06-01")
    assert [(one.topic, format_time(json.loads(one.payload)["ts"])) for one in heard] == [
        ("hall/p%231", "2026-06-01T00:00:00Z"),
        ("hall/p%231", "2026-06-01T00:01:00Z"),
    ]
    assert "no readings" in replay(file, "--from", "2030-01-01", status=1)[0].stderr


def test_tag_rule_scales_a_replayed_reading_once(replay, tmp_path):
    (tmp_path / "pump.csv").write_text("time,temp\n2026-01-05T00:00:00Z,615\n")
    (tmp_path / "config.yaml").write_text("tags: {rules: [{match: temp, scale: 0.1, offset: -1}]}")
    _, heard = replay(tmp_path / "pump.csv", "--config", tmp_path / "config.yaml")
    assert read_back(heard, load_settings(tmp_path / "config.yaml"))["pump"].values[0, 0] == pytest.approx(60.5)


def test_replay_that_the_daemon_would_not_hear_is_refused(replay, tmp_path):
    file = write_csv(pump(HOUR), tmp_path / "pump.csv")
    result, heard = replay(file, "--set", "sources=[{topic: 'plant/{asset}'}]", status=2)
    assert "--topic" in result.stderr
    assert not heard


def test_replay_says_when_nobody_listens_or_the_broker_refuses_or_is_absent(cli, broker, tmp_path):
    line = "replay", write_csv(pump(HOUR), tmp_path / "pump.csv"), "--speed", "max", "--set"
    assert "Nothing was subscribed to 60" in cli(*line, f"mqtt.port={broker.port}").stderr
    with Broker(tmp_path, acl="topic read #\n") as strict:
        assert "refused a message on sensors/pump" in cli(*line, f"mqtt.port={strict.port}", status=1).stderr
    assert f":{(port := free_port())}" in cli(*line, f"mqtt.port={port}", status=1).stderr


def test_speed_sets_how_long_each_message_waits(monkeypatch):
    clock, sent = [0.0], []
    monkeypatch.setattr("daemon.replay.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(ReplayPublisher, "_turn", lambda _, seconds: clock.__setitem__(0, clock[0] + seconds))
    monkeypatch.setattr(ReplayPublisher, "send", lambda *_: sent.append(clock[0]))
    messages = [ReplayMessage(START + minutes * MINUTE, "topic", b"") for minutes in (0, 1, 1, 5)]
    list(ReplayPublisher(type("Client", (), {})(), "address").paced(messages, 30))
    assert sent == [0, 2, 2, 10]


@pytest.mark.parametrize(
    "options",
    [["--speed", "0.5"], ["--speed", "nan"], ["--speed", "fast"], ["--first-at", "now"], ["--topic", "sensors/#"]],
)
def test_wrong_usage_is_named(cli, tmp_path, options):
    assert options[0] in cli("replay", write_csv(pump(HOUR), tmp_path / "pump.csv"), *options, status=2).stderr
