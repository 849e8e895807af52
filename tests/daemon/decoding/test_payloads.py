import pytest

from daemon.decoding import Reason
from forefault.readings import BAD
from forefault.times import HOUR, parse_time
from tests.support.decoding import ARRIVAL, T, decoder, listed, message, read, reasons, values

ISO = "2026-11-17T08:30:00Z"
UA_BAD, UA_UNCERTAIN = 0x80310000, 0x40900000


def ua(payload, **header):
    return {"MessageType": "ua-data", "MessageId": "1", "Messages": [{"Timestamp": ISO, "Payload": payload} | header]}


def tqv(value, **more):
    return {"timestamp": {"timeInSeconds": T // 1000}, "value": value} | more


SHAPES = {
    "nested value objects": (
        {"ts": T, "a": {"value": 1, "unit": "bar"}, "b": {"value": 2, "quality": "BAD"}},
        {"a": 1},
    ),
    "a time inside a group": ({"drive": {"timestamp": ISO, "amps": 1}}, {"drive.amps": 1}),
    "rows under a key": ({"rows": [{"ts": T, "a": 1}]}, {"rows.a": 1}),
    "a list of rows": ([{"ts": T, "a": 1}, {"ts": T, "b": 2}], {"a": 1, "b": 2}),
    "one document a line": (f'{{"ts":{T},"a":1}}\n{{"ts":{T},"b":2}}\n', {"a": 1, "b": 2}),
    "quoted numbers, but not ids": ({"ts": T, "a": "12.5", "b": "-1e3", "lot": "0012"}, {"a": 12.5, "b": -1000}),
    "bookkeeping": ({"ts": T, "a": 1, "seq": 4, "id": 9, "error_code": 3002, "sentTimestamp": T}, {"a": 1}),
    "volts and a temperature": ({"ts": T, "v": 230, "t": 21.5, "q": 4}, {"v": 230, "t": 21.5, "q": 4}),
    "one quality for all": ({"ts": T, "a": 1, "quality": "bad"}, {}),
    "a measured quality": ({"ts": T, "a": 1, "quality": 97.5}, {"a": 1, "quality": 97.5}),
    "a status that is the machine's": ({"ts": T, "name": "a", "value": 1, "status": "alarm"}, {"a": 1}),
    "a counter for an id": ({"ts": T, "id": 8812, "value": 1}, {"value": 1}),
    "printf's nan": (f'{{"ts":{T},"a":nan,"b":-inf,"c":1e999,"nan":2}}', {"nan": 2}),
    "a huge integer": (f'{{"ts":{T},"a":{"9" * 400},"b":2}}', {"b": 2}),
    "Latin-1, a mark and a terminator": (b'\xef\xbb\xbf{"ts":%d,"u":"\xb0C","a":1}\0' % T, {"a": 1}),
    "items under any key": ({"Time": ISO, "Data": [{"TagName": "a", "Value": 1, "Quality": "Good"}]}, {"a": 1}),
    "items in two lists": ({"ts": T, "x": [{"id": 7, "v": 1}], "y": [{"id": "b", "v": 2}]}, {"x.7": 1, "y.b": 2}),
    "an item without its value": ([{"tag": "a", "quality": 24}, {"tag": "b", "value": 2, "ts": T}], {"b": 2}),
    "Kepware array and bad tag": (
        {"timestamp": T, "values": [{"id": "a", "v": [1, 2], "q": True}, {"id": "b", "v": 0, "q": False}, 5]},
        {"a.0": 1, "a.1": 2},
    ),
    "Kepware with numbers for qualities": (
        {"values": [{"id": name, "v": 1, "q": q, "t": T} for name, q in zip("abcd", (1, 192, 24, 0), strict=True)]},
        {"a": 1, "b": 1},
    ),
    "qualities among values": (
        {"ts": T, "values": {"a": {"value": 0, "quality": "BAD"}, "b": {"value": 2}, "quality": 3}},
        {"b": 2, "quality": 3},
    ),
    "Neuron tags": (
        {"timestamp": T, "node": "n", "tags": [{"name": "a", "error": 2014}, {"name": "b", "value": 2}]},
        {"b": 2},
    ),
    "Neuron with only errors": ({"timestamp": T, "node": "n", "group": "g", "values": {}, "errors": {"a": 3002}}, {}),
    "Siemens time series": ({"seq": 1, "records": [{"ts": ISO, "vals": [{"id": "7", "qc": 3, "val": 1}]}]}, {"7": 1}),
    "Siemens uncertain": ({"vals": [{"id": "7", "qc": 1, "ts": ISO, "val": 1}]}, {}),
    "SiteWise entries": (
        {
            "entries": [
                {"propertyAlias": "a", "propertyValues": [tqv({"booleanValue": True})]},
                {"assetId": "x", "propertyId": "b", "propertyValues": [tqv({"integerValue": 2})]},
                {"propertyAlias": "c", "propertyValues": [tqv({"nullValue": {"valueType": "D"}})]},
                {"propertyAlias": "d", "propertyValues": [tqv({"stringValue": "idle"})]},
            ]
        },
        {"a": 1, "b": 2},
    ),
    "Telegraf fields named as its keys": (
        {"name": "m", "tags": {}, "timestamp": T, "fields": {"name": 1, "tags": 2}},
        {"name": 1, "tags": 2},
    ),
    "Telegraf's lone value": ({"name": "temp", "tags": {}, "timestamp": T, "fields": {"value": 1}}, {"temp": 1}),
    "ThingsBoard device": ([{"ts": T, "values": {"a": 1, "b": {"x": 2}}}], {"a": 1, "b.x": 2}),
    "OPC UA raw fields": (ua({"a": 1, "big": "5000000000", "xy": {"X": 2}}), {"a": 1, "big": 5e9, "xy.X": 2}),
    "OPC UA variants": (
        ua({"a": {"Type": 11, "Body": 1}, "b": {"Value": {"Type": 6, "Body": 2}}, "c": {"UaType": 11, "Value": 3}}),
        {"a": 1, "b": 2, "c": 3},
    ),
    "OPC UA status in place of a value": (
        ua({"a": {"Type": 19, "Body": UA_BAD}, "b": {"Code": UA_BAD, "Symbol": "Bad"}, "c": {"Value": "NaN"}}),
        {},
    ),
    "OPC UA statuses": (
        ua(
            {
                "a": {"Value": 1, "Status": 0},
                "b": {"Value": 2, "StatusCode": UA_UNCERTAIN},
                "c": {"Value": 3, "Status": {"Code": 0x00960000}},
                "d": {"Value": 4, "StatusCode": {"Symbol": "BadOutOfService"}},
            }
        ),
        {"a": 1, "c": 3},
    ),
    "OPC UA bad data set": (ua({"a": 1}, Status=UA_BAD), {}),
    "OPC UA without a network header": ([{"DataSetWriterId": 1, "Timestamp": ISO, "Payload": {"a": 1}}], {"a": 1}),
    "OPC UA keep-alive": (
        {"MessageId": "1", "MessageType": "ua-data", "Messages": [{"SequenceNumber": 4, "DataSetWriterId": 1}]},
        {},
    ),
    "OPC UA metadata": ({"MessageId": "1", "MessageType": "ua-metadata", "MetaData": {"Fields": [{"Rank": 1}]}}, {}),
    "OPC Publisher samples": (
        [{"NodeId": "ns=2;s=A", "DisplayName": "a", "Value": {"Value": 1, "SourceTimestamp": ISO}}],
        {"a": 1},
    ),
    "SenML base value and sum": (
        [{"bt": T / 1000, "bv": 10, "bs": 100}, {"n": "a", "v": 1}, {"n": "b", "s": 2}, {"n": "c", "v": "x"}],
        {"a": 11, "b": 102},
    ),
    "SenML relative time": ([{"n": "a", "v": 1, "t": -60}], {"a": 1}),
    "SenML that must be understood": ([{"bn": "a", "v": 1, "x_": 1}], {}),
    "Sparkplug as JSON": (
        {
            "timestamp": T,
            "seq": 1,
            "metrics": [
                {"name": "bdSeq", "dataType": "Int64", "value": 3},
                {"name": "a", "datatype": 2, "int_value": 65449},
                {"name": "b", "type": "Float", "value": 1, "properties": {"Quality": {"value": 500}}},
            ],
        },
        {"a": -87},
    ),
    "Influx escapes": (f'# c\r\nm\\ 1,k\\,=v\\=w a\\ b=1u,s="x\\" y=2",c=F {T}\r\n', {"a b": 1, "c": 0}),
    "Influx with a broken line": (f"m a=1,b=oops {T}000\nm broken\nm c=-1e2 {T // 1000}", {"a": 1, "c": -100}),
    "Influx quality field": (
        f'opcua,id=ns\\=3 a=1,Quality="It went well. StatusGood (0x0)" {T}\nopcua Quality="Last (0x40900000)",b=0 {T}\n'
        f"m c=0,quality=24i {T}\nm quality=97,d=2 {T}",
        {"a": 1, "quality": 97, "d": 2},
    ),
    "Telegraf quality field": (
        {
            "metrics": [
                {"name": "opcua", "timestamp": T, "fields": {name: 1, "Quality": quality}}
                for name, quality in (("a", "OK (0x0)"), ("b", "StatusBadSensorFailure (0x808C0000)"), ("c", 0.5))
            ]
        },
        {"a": 1, "c": 1, "Quality": 0.5},
    ),
    "pairs that are not line protocol": ("a=1 b=2", {}),
    "a quality beside each value": ({"ts": T, "a": 0, "a_quality": "BAD", "b": 2, "bQuality": 192}, {"b": 2}),
    "other names for a quality": (
        [{"tag": key, "value": 0, key: bad} for key, bad in (("qualityCode", 24), ("opcQuality", 0), ("valid", False))],
        {},
    ),
    "a read without success": ({"ts": T, "tagName": "a", "value": 0, "success": False}, {}),
    "a whole Node-RED message": ({"_msgid": "f1", "topic": "a", "payload": 1, "timestamp": T}, {"a": 1}),
    "Sparkplug's long integers from JavaScript": (
        {"timestamp": T, "seq": 1, "metrics": [{"name": "a", "type": "Int64", "value": {"low": -5, "high": -1}}]},
        {"a": -5},
    ),
    "a time with its unit": ({"timestamp_ns": T * 10**6, "a": 1}, {"a": 1}),
    "OPC UA fields alone": (
        {"a": {"UaType": 11, "Value": 1, "SourceTimestamp": ISO}, "b": {"UaType": 19, "Value": UA_BAD}},
        {"a": 1},
    ),
    "OPC UA picoseconds": ({"a": {"Value": 1, "SourceTimestamp": ISO, "SourcePicoseconds": 5}}, {"a": 1}),
    "SiteWise notification": (
        {"type": "PropertyValueUpdate", "payload": {"propertyId": "a", "values": [tqv({"doubleValue": 1})]}},
        {"a": 1},
    ),
    "Telegraf relaying topics": (f"m,topic=x/a value=1 {T}\nm,topic=x/b value=2 {T}", {"x/a": 1, "x/b": 2}),
    "Influx quality tag": (f"m,quality=bad a=1 {T}\nm,quality=good b=2 {T}", {"b": 2}),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shape_is_read_by_default(name):
    payload, expected = SHAPES[name]
    assert {sensor: (time, value) for _, sensor, time, value in listed(read(payload))} == {
        sensor: (T, value) for sensor, value in expected.items()
    }


@pytest.mark.parametrize(
    ("payload", "value"),
    [("-4", -4), ("+.5", 0.5), ('"7.25"', 7.25), ("True", 1), ("off", 0), ("1_0", None), ("2,5", 2.5)],
)
def test_bare_value(payload, value):
    assert values(read(payload, "sensors/p1/flow")).get("flow") == value


@pytest.mark.parametrize(
    "stamp",
    [
        T // 1000,
        T / 1000,
        T,
        T * 1000,
        T * 1_000_000,
        str(T),
        ISO,
        "2026-11-17 09:30:00+0100",
        "2026-11-17 08:30:00 UTC",
    ],
)
@pytest.mark.parametrize("count", [1, 30])
def test_time_in_any_unit_is_the_same_moment(stamp, count):
    later = {"tag": "z", "value": 0, "ts": "2026-11-17T08:30:01Z" if stamp == ISO else T + 1000}
    decoded = read([{"tag": f"s{number}", "value": 1, "ts": stamp} for number in range(count)] + [later])
    assert decoded.readings["p1"].times.tolist() == [T, T + 1000]


@pytest.mark.parametrize(
    ("stamp", "reason"),
    [
        *((stamp, Reason.NO_ZONE) for stamp in ("2026-11-17T08:30:00", "2026/11/17 08:30", 20261117083000)),
        *((stamp, Reason.BAD_TIME) for stamp in (47, 0, -5, 1e30, "2026-11-17", "03/04/2026 08:30", [])),
    ],
)
def test_doubtful_time_gives_way_to_arrival_and_is_counted(stamp, reason):
    decoded = read({"ts": stamp, "a": 1})
    assert listed(decoded) == [("p1", "a", ARRIVAL, 1)]
    assert reasons(decoded) == {reason: 1}


def test_repeated_hour_is_the_pass_nearest_to_arrival():
    chosen, first = decoder(timezone="Europe/Berlin"), parse_time("2026-10-25T00:30:00Z")
    sent = [message("sensors/p1", {"time": "2026-10-25T02:30:00", "a": 1}, at + 900) for at in (first, first + HOUR)]
    assert chosen.decode(sent).readings["p1"].times.tolist() == [first, first + HOUR]


def test_asset_with_its_own_zone_is_never_read_in_the_plants():
    zones = {"timezone": "Europe/Berlin", "assets": {"p2": {"timezone": "UTC"}}}
    chosen, sent = decoder("sensors/{asset}", "all", **zones), {"time": "2026-11-17T08:30:00", "a": 1}
    decoded = chosen.decode(
        [message("sensors/p1", sent), message("sensors/p2", sent), message("all", sent | {"asset": "p2"})]
    )
    assert [reading[2] for reading in listed(decoded)] == [T - HOUR, T, ARRIVAL]
    assert reasons(decoded) == {Reason.NO_ZONE: 1}


def test_source_can_distrust_the_senders_clock():
    chosen = decoder({"topic": "sensors/{asset}", "time": "arrival"})
    assert listed(chosen.decode([message("sensors/p1", {"ts": T, "a": 1})] * 3)) == [("p1", "a", ARRIVAL, 1)] * 3


@pytest.mark.parametrize(
    ("scheme", "quality", "reason"),
    [
        ("opc-ua", 0, None),
        ("opc-da", 0, Reason.BAD_QUALITY),
        ("auto", 0, Reason.UNKNOWN_QUALITY),
        ("auto", 1, Reason.UNKNOWN_QUALITY),
        ("flag", 1, None),
        ("auto", 216, None),
        ("auto", "192", None),
        ("auto", 64, Reason.BAD_QUALITY),
        ("auto", UA_BAD, Reason.BAD_QUALITY),
        ("auto", "Uncertain_LastUsable", Reason.BAD_QUALITY),
        ("none", "bad", None),
    ],
)
@pytest.mark.parametrize("wrap", [dict, lambda item: [item]], ids=["alone", "listed"])
def test_quality_follows_the_scheme_and_zero_is_never_guessed(scheme, quality, reason, wrap):
    decoded = read(wrap({"tag": "a", "value": 5, "quality": quality}), quality=scheme)
    assert (values(decoded), reasons(decoded)) == (({}, {reason: 1}) if reason else ({"a": 5}, {}))


@pytest.mark.parametrize(
    "failure",
    [
        {"a": None},
        '{"a": NaN}',
        {"a": "I/O Timeout"},
        [{"tag": "a", "value": 5, "quality": 24}],
        {"node": "n", "values": {}, "errors": {"a": 3002}},
    ],
)
def test_failed_read_ends_the_hold_of_a_known_sensor(failure):
    chosen = decoder()
    assert chosen.decode([message("sensors/p1", failure)]).readings == {}
    chosen.decode([message("sensors/p1", {"a": 1})])
    assert values(chosen.decode([message("sensors/p1", failure)])) == {"a": BAD}


def test_lines_of_a_message_come_in_order_of_time():
    items = [{"tag": tag, "value": second, "ts": T + second * 1000} for tag in "ab" for second in (2, 0, 1)]
    assert read(items).readings["p1"].values.tolist() == [[0, 0], [1, 1], [2, 2]]


def test_own_format_is_described_in_settings():
    layout = {"items": "plant.{machine}.points", "name": "k", "value": "r.x", "time": "at", "error": "e", "unit": "in"}
    points = [{"k": "a", "r": {"x": 1}, "in": "bar", "e": 0}, {"k": "b", "r": {"x": 2}, "e": 7}]
    decoded = read({"at": T, "plant": {"k7": {"points": points}}}, format=layout, asset="{machine}")
    assert listed(decoded) == [("k7", "a", T, 1)]
    assert decoded.units == {"k7": {"a": "bar"}}
    assert reasons(read({"other": 1}, format=layout)) == {Reason.UNREADABLE: 1}


def test_set_format_refuses_another():
    assert reasons(read({"a": 1}, format="kepware")) == {Reason.UNREADABLE: 1}


def test_siemens_ids_follow_the_metadata_across_a_restart():
    topic = "ie/d/j/simatic/v1/s7c1/dp/r/Air/default"

    def metadata(name):
        points = [{"topic": topic, "dataPointDefinitions": [{"id": "1", "name": name}]}]
        return message("ie/m/j/simatic/v1/s7c1/dp", {"connections": [{"dataPoints": points}]}, retained=True)

    data = message(topic, {"vals": [{"id": "1", "val": 5, "ts": ISO}, {"id": "2", "val": 6, "ts": ISO}]})
    first = decoder("ie/d/#")
    assert first.filters == ["ie/m/j/simatic/v1/+/dp", "ie/d/#"]
    first.decode([metadata("Bar")])
    second = decoder("ie/d/#", state=first.snapshot())
    decoded = second.decode([data, message(topic.replace("/r/", "/w/"), data[1]), metadata("Oil"), data])
    assert listed(decoded) == [("Air", "Bar", T, 5), ("Air", "Oil", T, 5)]
    assert reasons(decoded) == {Reason.UNKNOWN_ALIAS: 2}


def test_sitewise_batch_of_numbers_reads_as_one_with_other_keys_does():
    sent = [tqv({"doubleValue": 0.5}), tqv({"integerValue": 0}), tqv({"booleanValue": False}), tqv({})]
    sent += [tqv({"doubleValue": 1}, quality="UNCERTAIN"), tqv({"doubleValue": 2}, quality="GOOD")]
    for number, reading in enumerate(sent):
        reading["timestamp"]["offsetInNanos"] = number * 1_000_000
    entry = {"propertyAlias": "a", "propertyValues": sent}
    expected = [("p1", "a", T + number, value) for number, value in enumerate([0.5, 0, 0, BAD, BAD, 2])]
    assert listed(read(entry)) == listed(read({"entries": [entry]})) == listed(read(entry | {"more": 1})) == expected


def test_quality_beside_a_value_is_read_in_every_message():
    sent = [message("sensors/p1", {"a": 1, "a_quality": quality}) for quality in (192, 192, 192, 24)]
    assert [reading[3] for reading in listed(decoder().decode(sent))] == [1, 1, 1, BAD]
