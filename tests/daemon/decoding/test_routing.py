import msgspec
import pytest

from daemon.decoding import Decoder, Reason
from forefault.errors import ForefaultError, SettingsError
from forefault.readings import BAD
from forefault.settings import load_settings
from tests.support.decoding import ARRIVAL, T, decoder, listed, message, reasons, values


def places(chosen, *messages):
    return [reading[:2] for reading in listed(chosen.decode([message(*one) for one in messages]))]


@pytest.mark.parametrize(
    ("source", "topic", "payload", "place"),
    [
        ("plant/{area}/{asset}/{sensor}", "plant/n/p1/flow", "1", ("p1", "flow")),
        ("plant/{asset}/{sensor}", "plant/p1/vib", {"x": 1}, ("p1", "vib.x")),
        ("plant/{asset}/{sensor}", "plant/p1/flow", {"name": "flow", "value": 1}, ("p1", "flow")),
        ("plant/{asset}/{sensor#}", "plant/p1/de/temp", "1", ("p1", "de/temp")),
        ("plant/{asset}/#", "plant/p1/de/temp", "1", ("p1", "de/temp")),
        ("stat/dev_{asset}/POWER", "stat/dev_p1/POWER", "ON", ("p1", "POWER")),
        ("plant/#", "plant/p1/flow", "1", ("plant/p1", "flow")),
        ("plant/#", "plant/p1", {"flow": 1}, ("plant/p1", "flow")),
        ("plant/#", "plant/all", {"deviceId": 7, "flow": 1}, ("7", "flow")),
        ("plant/{asset}", "plant/p1", {"device": "logger", "flow": 1}, ("p1", "flow")),
        ("plant/{asset}", "plant/edge", "m,asset=p1 flow=1", ("p1", "flow")),
        ({"topic": "x", "asset": "p1", "sensor": "flow"}, "x", "1", ("p1", "flow")),
        ({"topic": "{site}/x", "asset": "{site}-{no}"}, "n/x", {"no": 7, "flow": 1}, ("n-7", "flow")),
        ({"topic": "x", "asset": "{pump}", "sensor": "{end}_{tag}"}, "x", "m,pump=p1,end=de t=1", ("p1", "de_t")),
    ],
)
def test_source_names_asset_and_sensor(source, topic, payload, place):
    assert places(decoder(source), *[(topic, payload)] * 3) == [place] * 3


def test_first_matching_source_wins_and_may_ignore():
    chosen = decoder({"topic": "plant/+/status", "ignore": True}, "plant/{asset}/{sensor}", "plant/p1/#")
    decoded = chosen.decode([message(topic, "1") for topic in ("plant/p1/status", "plant/p1/flow", "other")])
    assert (values(decoded), reasons(decoded)) == ({"flow": 1}, {Reason.NO_SOURCE: 1})


def test_no_filter_takes_in_another():
    assert decoder("a/{asset}/x", "a/#", "a/{asset}/{sensor#}", "b/{asset}").filters == ["a/#", "b/+"]


def test_sources_that_overlap_in_part_share_one_subscription():
    chosen = decoder("plant/{asset}/temp", "plant/p1/{sensor}", "other/{asset}")
    assert chosen.filters == ["plant/+/+", "other/+"]
    decoded = chosen.decode([message(topic, "1") for topic in ("plant/p1/temp", "plant/p2/unasked")])
    assert (listed(decoded), decoded.rejections) == ([("p1", "temp", ARRIVAL, 1)], [])


def test_digest_of_the_settings_is_that_of_format_1(tmp_path):
    (tmp_path / "tags.csv").write_text("tag,asset,scale,words\na,p1,2,GO=1\nb,p1,,\nb,p2,,\n")
    sources = [{"topic": "a/#", "rebirth_every": "1h", "format": {"name": ["n", "m"], "time": ["t"]}}]
    (tmp_path / "c.yaml").write_text(str({"sources": sources, "tags": {"file": "tags.csv", "rules": [{"match": "x"}]}}))
    snapshot = msgspec.msgpack.decode(Decoder(load_settings(tmp_path / "c.yaml")).snapshot())
    assert snapshot["mapping"].hex()[:16] == "298e34a147af7259"


def test_first_good_one_of_repeated_readings_in_a_message_stands():
    items = [{"tag": "a", "value": value, "ts": T} for value in (1, 2)]
    chosen = decoder()
    assert values(chosen.decode([message("sensors/p1", items)])) == {"a": 1}
    assert values(chosen.decode([message("sensors/p1", [items[0] | {"value": None}, *items])])) == {"a": 1}


@pytest.mark.parametrize("topic", ["forefault/p1/state", "forefault/status", "site/ff/p1/alert", "site/ff/notice"])
def test_own_topics_are_never_sensors(topic):
    decoded = decoder("#", mqtt={"prefix": "site/ff"}).decode([message(topic, {"score": 4.2})])
    assert (decoded.readings, decoded.rejections) == ({}, [])


def test_missing_field_of_a_template_is_named():
    decoded = decoder({"topic": "x", "asset": "{pump}"}).decode([message("x", {"flow": 1})])
    assert decoded.readings == {}
    assert "{pump}" in decoded.rejections[0].detail


def test_two_machines_that_would_share_a_sensor_are_kept_apart_over_a_restart():
    north, south = ("plant/north/p1", {"flow": 1}), ("plant/south/p1", {"flow": 2})
    first = decoder("plant/{area}/{asset}")
    assert places(first, north, south) == [("p1", "flow"), ("p1 (area=south)", "flow")]
    second = decoder("plant/{area}/{asset}", state=first.snapshot())
    decoded = second.decode([message(*south)] * 3)
    assert (list(decoded.readings), reasons(decoded)) == (["p1 (area=south)"], {Reason.NAME_CLASH: 3})


def test_labels_part_machines_until_the_source_says_they_are_one():
    lines = ("sensors/p1", f"m,mode=auto,host=a amps=1 {T}\nm,mode=hand,host=b amps=2 {T + 1}")
    assert places(decoder(), lines) == [("p1", "amps"), ("p1 (mode=hand)", "amps")]
    assert places(decoder({"topic": "sensors/{asset}", "asset": "{asset}"}), lines) == [("p1", "amps")] * 2


def test_rules_rename_scale_ignore_and_read_words():
    rules = [
        {"match": "*.Heartbeat", "ignore": True},
        {"match": "U.{asset}.T10", "sensor": "temp", "scale": -0.1, "offset": 1, "unit": "°C"},
        {"match": "U.{asset}.{sensor}", "words": {"Running": 1}},
    ]
    chosen = decoder(tags={"rules": rules})
    sent = {"U.p1.T10": 650, "U.p2.State": " RUNNING", "U.p1.Heartbeat": 5, "other": 3}
    decoded = chosen.decode([message("sensors/gw", sent)])
    assert [(asset, sensor, value) for asset, sensor, _, value in listed(decoded)] == [
        ("p1", "temp", -64),
        ("p2", "State", 1),
        ("gw", "other", 3),
    ]
    assert (decoded.units, decoded.rejections) == ({"p1": {"temp": "°C"}}, [])
    assert values(chosen.decode([message("sensors/gw", {"U.p1.T10": None})])) == {"temp": BAD}


def test_retained_value_without_a_time_counts_once_even_over_a_restart():
    first = decoder()
    kept = message("sensors/p1/run", "1", retained=True)
    assert listed(first.decode([kept])) == [("p1", "run", ARRIVAL, 1)]
    first.decode([message("sensors/p1/run", "0")])
    second = decoder(state=first.snapshot())
    assert reasons(second.decode([message("sensors/p1/run", "0", retained=True)])) == {Reason.RETAINED_REPEAT: 1}
    assert values(second.decode([kept])) == {"run": 1}


@pytest.mark.parametrize(
    ("limits", "bad", "reason"),
    [
        ({"payload_bytes": 100}, ("sensors/p1", '{"a": 1}' + " " * 100), Reason.TOO_LARGE),
        ({}, ("sensors/p1", '{"a":' * 17 + "1" + "}" * 17), Reason.TOO_DEEP),
        ({}, ("sensors/p1", "[" * 1_000_000), Reason.TOO_DEEP),
        ({"values": 2}, ("sensors/p1", {"a": 1, "b": 2, "c": 3}), Reason.TOO_LARGE),
        ({"assets": 1}, ("sensors/p2", {"a": 1}), Reason.TOO_MANY_ASSETS),
        ({"sensors": 1}, ("sensors/p1", {"b": 1}), Reason.TOO_MANY_SENSORS),
        ({"tags": 1}, ("sensors/p2", {"a": 1}), Reason.TOO_MANY_SENSORS),
        ({}, ("sensors/p1", {"wave": [0] * 4096}), Reason.TOO_MANY_SENSORS),
        ({}, ("sensors/p1", {"x" * 300: 1}), Reason.BAD_NAME),
        ({}, ("sensors/" + "x" * 2000, "1"), Reason.BAD_NAME),
        ({}, ("sensors/p1", b"\x89PNG\r\n\x1a\n"), Reason.UNREADABLE),
    ],
)
def test_message_past_a_limit_is_counted_and_harms_no_other(limits, bad, reason):
    good = message("sensors/p1", {"a": 1})
    decoded = decoder(limits=limits).decode([good, message(*bad), good])
    assert (listed(decoded), reasons(decoded)) == ([("p1", "a", ARRIVAL, 1)] * 2, {reason: 1})


def test_message_that_would_make_a_vast_table_is_refused():
    items = [{"tag": f"s{number % 2000}", "value": 1, "ts": T + number} for number in range(12_000)]
    assert reasons(decoder().decode([message("sensors/p1", items)])) == {Reason.TOO_LARGE: 1}
    split = decoder(tags={"rules": [{"match": "s{asset}", "sensor": "x"}]})
    assert split.decode([message("sensors/p1", items)]).count == len(items)


def test_forgotten_asset_frees_its_place():
    chosen = decoder(limits={"assets": 1})
    chosen.decode([message("sensors/p1", {"a": 1})])
    chosen.forget("p1")
    assert places(chosen, ("sensors/p2", {"a": 1}), ("sensors/p1", {"a": 1})) == [("p2", "a")]


def test_hostile_names_stay_text():
    names = ["../x", "a/#", "<script>", "{asset}", "%s\n", "=1+1"]
    chosen = decoder({"topic": "x", "asset": "{device}"}, tags={"rules": [{"match": "{sensor}", "sensor": "{tag}"}]})
    assert places(chosen, *[("x", {"device": name, name: 1}) for name in names]) == list(zip(names, names, strict=True))


@pytest.mark.parametrize(("state", "words"), [(msgspec.msgpack.encode({"format": 99}), "newer"), (b"\x93", "damaged")])
def test_unusable_snapshot_is_refused(state, words):
    with pytest.raises(ForefaultError, match=words):
        decoder(state=state)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"topic": "a/#/b"}, "last level"),
        ({"topic": "a/*"}, "use +"),
        ({"topic": "a/{asset"}, "stray brace"),
        ({"topic": "$share/g/a"}, "shared subscription"),
        ({"topic": "a", "format": "kepwear"}, "kepware"),
        ({"topic": "a", "format": {"itmes": "x"}}, "items"),
        ({"topic": "a", "timezone": "CEST+1"}, "Europe/Berlin"),
        ({"topic": "a", "rebirth_every": "1s"}, "10s"),
    ],
)
def test_wrong_source_is_explained(source, words):
    with pytest.raises(SettingsError, match=r"sources\[0\]") as refusal:
        decoder(source)
    assert words in str(refusal.value)
