"""Damaged forms of every sample. For a longer run, set FOREFAULT_FUZZ_ROUNDS=500."""

import json
import os
import random
from collections import Counter

import numpy as np
import pytest

from daemon.decoding import Decoder
from forefault.settings import settings_from
from tests.daemon.decoding.test_misreads import SAMPLES as MISREAD
from tests.daemon.decoding.test_payloads import SHAPES
from tests.daemon.decoding.test_samples import SAMPLES
from tests.daemon.decoding.test_sparkplug import BYTES
from tests.support.decoding import ARRIVAL, T, listed, message, reasons

ROUNDS = int(os.environ.get("FOREFAULT_FUZZ_ROUNDS", "5"))
ODDITIES = [
    None,
    True,
    0,
    -1,
    192,
    2.5,
    1e308,
    10**400,
    T,
    "",
    "ON",
    "7",
    "../x",
    "\ud800",
    "2026-11-17T08:30:00",
    [],
    {},
]
KEYS = ["ts", "t", "value", "v", "quality", "name", "id", "device", "error", "unit", "status", "tags", "seq", "a", ""]
KEYS += ["channel", "probe", "zone", "where", "q", "success", "a_status", "time", "date", "data", "type", "rssi"]
SETTINGS = settings_from(
    {
        "sources": [
            {"topic": "own/{asset}", "format": {"items": "values?.{name}", "time": "ts", "labels": "node"}},
            {"topic": "local/{asset}/{sensor}", "timezone": "Europe/Berlin", "asset": "{asset}"},
            {"topic": "#", "rebirth_every": "10s"},
        ],
        "tags": {"rules": [{"match": "amps", "scale": -1e300}, {"match": "b", "ignore": True}]},
        "limits": {"assets": 60, "sensors": 40, "tags": 500},
    }
)
ORIGINALS = [
    *(message(sample["topic"], sample["payload"])[:2] for sample in SAMPLES),
    *(message(f"plant/{number % 7}", payload)[:2] for number, (payload, _) in enumerate(SHAPES.values())),
    *(message(*one)[:2] for sample in MISREAD for one in sample["messages"]),
    *((f"spBv1.0/g/{kind}/n/d", payload) for payload in BYTES.values() for kind in ("DBIRTH", "DDATA")),
    *((f"spBv1.0/g/{kind}/n", BYTES["node birth"]) for kind in ("NBIRTH", "NDEATH")),
    message("plant/many", [{"tag": f"s{n % 3}", "value": n, "quality": 192, "ts": T + n} for n in range(30)])[:2],
]


def damaged_tree(node, chance):
    if chance.random() < 0.08:
        return chance.choice([*ODDITIES, [node], {chance.choice(KEYS): node}])
    if isinstance(node, list):
        return [damaged_tree(item, chance) for item in node]
    if isinstance(node, dict):
        extra = {chance.choice(KEYS): chance.choice(ODDITIES)} if chance.random() < 0.15 else {}
        return {key: damaged_tree(value, chance) for key, value in node.items() if chance.random() > 0.05} | extra
    return node


def damaged(payload, chance):
    if chance.random() < 0.7 and payload.startswith((b'{"', b"[")) and payload.endswith((b"}", b"]")):
        try:
            return json.dumps(damaged_tree(json.loads(payload), chance)).encode()
        except ValueError:
            pass
    at = chance.randrange(len(payload) + 1)
    insert = chance.choice([chance.randbytes(1), chance.randbytes(1), b"", b"\\", b'"', b" ", b",", b"=", payload[:9]])
    return payload[:at] + insert + payload[at + chance.choice([0, 1, 1, 4]) :]


def mixed(chance):
    for _ in range(250):
        topic, payload = chance.choice(ORIGINALS)
        if chance.random() < 0.3:
            flat = {
                key: chance.choice([0, 1, 2, 2.5, T, 192, "x", "y", "ON", "12E4", "1230", "ok", True])
                for key in chance.sample(KEYS, 3)
            }
            topic, payload = message(chance.choice(["own/p", "local/p/s", "flat"]), flat)[:2]
        for number in range(4):
            body = damaged(payload, chance) if chance.random() < 0.5 else payload
            yield topic, body, ARRIVAL + number, chance.random() < 0.1


def one_shape(chance):
    """Flat messages with the same keys, whose values now and then change. Most go the short way."""
    cells = [0, 1, 2, 40, 2.5, T, 192, "x", "y", "ON", "12E4", "1230", "ok", "bad", True, False, "2020-01-01T00:00:00Z"]
    for topic in range(40):
        flat = {"a": 1.5} | {key: chance.choice(cells) for key in chance.sample(KEYS, 3)}
        for number in range(25):
            flat |= {chance.choice(list(flat)): chance.choice(cells)} if chance.random() < 0.25 else {}
            yield message(f"flat/{topic}", flat, ARRIVAL + number)


@pytest.mark.parametrize("stream", [mixed, one_shape])
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_no_message_breaks_the_decoder_and_batches_restarts_and_short_ways_change_nothing(seed, stream):
    chance = random.Random(seed)
    messages = list(stream(chance))
    whole = Decoder(SETTINGS, watcher=lambda *_: None).decode(messages)  # A watcher turns the short ways off.
    assert whole.count > 200
    for table in whole.readings.values():
        assert not np.isneginf(table.values).any()

    chosen, pieces = Decoder(SETTINGS), []
    while messages:
        size = chance.randint(1, 60)
        pieces.append(chosen.decode(messages[:size]))
        del messages[:size]
        if chance.random() < 0.2:
            chosen = Decoder(SETTINGS, chosen.snapshot())

    def by_asset(readings):
        return sorted(readings, key=lambda reading: reading[0])

    assert by_asset(reading for piece in pieces for reading in listed(piece)) == by_asset(listed(whole))
    assert [request for piece in pieces for request in piece.rebirths] == whole.rebirths
    assert sum((Counter(reasons(piece)) for piece in pieces), Counter()) == reasons(whole)
