"""Invented messages in the shapes that real products send, each with the readings it should give."""

import json
from pathlib import Path

import pytest

from benchmarks.jobs._payloads import GATEWAYS, TAG_RULES, Reading
from forefault.readings import BAD
from forefault.times import parse_time
from tests.support.decoding import ARRIVAL, T, decoder, listed, message

SAMPLES = json.loads(Path(__file__).with_name("payloads.json").read_text())
SOURCES = {
    "tasmota-nested": {"timezone": "Europe/Berlin"},
    "telegraf-json-batch": {"sensor": "{asset}.{tag}"},
    "thingsboard-gateway": {"sensor": "{asset}.{tag}"},
}
FORMATS = {
    "bare": "bare",
    "flat": "json",
    "kepware": "kepware",
    "telegraf": "telegraf",
    "influx": "influx",
    "neuron": "neuron",
    "senml": "senml",
    "opcua": "opc-ua",
    "thingsboard": "thingsboard",
    "sitewise": "sitewise",
    "siemens": "siemens",
    "opcda": "list",
    "sparkplug": "sparkplug-json",
}


@pytest.mark.parametrize("recognised", [True, False], ids=["recognised", "set"])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["id"])
def test_sample_gives_its_readings(sample, recognised):
    source = {"topic": "#"} | SOURCES.get(sample["id"], {})
    if not recognised:
        source["format"] = FORMATS.get(sample["id"].split("-")[0], "json")
    ignored = [{"match": "temp_x10", "ignore": True}]  # Its valid range is the pipeline's business, and listen's.
    chosen = decoder(source, tags={"rules": ignored})
    expected = [
        (one["sensor"], parse_time(one["time"]) if one["time"] else ARRIVAL, one["value"]) for one in sample["expect"]
    ]
    for _ in range(2):  # The second time, a flat message goes the short way.
        found = listed(chosen.decode([message(sample["topic"], sample["payload"])]))
        assert sorted(reading[1:] for reading in found if reading[3] != BAD) == sorted(expected)


@pytest.mark.parametrize("name", GATEWAYS)
def test_a_large_batch_gives_the_same_readings_in_every_format(name):
    gateway, spread = GATEWAYS[name], name != "Neuron"
    batch = [
        Reading(f"pump{asset}", f"s{sensor}", T + spread * (moment * 1000 + asset), asset * 10 + sensor + moment / 4)
        for moment in range(3 if spread else 1)
        for asset in range(12)
        for sensor in range(4)
    ]
    chosen = decoder("#", tags=TAG_RULES)
    if gateway.introduce:
        chosen.decode([message(*gateway.introduce(batch))])
    decoded = chosen.decode([message(gateway.topic, gateway.write(batch))])
    assert sorted(listed(decoded)) == sorted(batch)
    assert decoded.rejections == []
