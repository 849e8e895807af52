"""A sensor that several machines share, from MQTT and from files alike."""

import random

import pytest

from daemon.decoding import Reason
from forefault.readings import BAD
from forefault.settings import settings_from
from forefault.tables import read_tables, split_shared, stream_tables
from forefault.times import HOUR, MINUTE
from tests.support.decoding import T, decoder, listed, message, reasons

RULE = {"match": "air", "within": "weather", "asset": "p*", "sensor": "ambient"}
WAYS = {
    "a pattern": {"rules": [RULE]},
    "a list": {"rules": [RULE | {"asset": ["p1", "p2"]}]},
    "a rule for each": {"rules": [RULE | {"asset": asset} for asset in ("p1", "p2")]},
    "a row for each": "tag,asset,sensor\nair,p1,ambient\nair,p2,ambient\n",
    "a row for each, by names that say nothing": "tag,asset,sensor\nair,p1,x\nair,p2,x\n",
    "rows within the sender": "tag,within,asset,sensor\nair,weather,p1,ambient\nair,weather,p2,ambient\n",
    "one row": "tag,asset,sensor\nair,p1; p2,ambient\n",
    "one row with commas": 'tag,asset,sensor\nair,"p1, p2",ambient\n',
    "one row with a pattern": "tag,asset,sensor\nair,p*,ambient\n",
}


def tags_of(way, folder):
    if isinstance(way, str):
        (folder / "tags.txt").write_text(way)
    return {"file": str(folder / "tags.txt")} if isinstance(way, str) else way


def at(minute, asset, **values):
    return asset, {"ts": T + round(minute * MINUTE)} | values


def minutes(readings):
    found = {}
    for asset, sensor, time, value in readings:
        found.setdefault(f"{asset} {sensor}", {})[(time - T) / MINUTE] = value
    return found


def live(sent, tags, **tree):
    return minutes(listed(decoder(tags=tags, **tree).decode([message(f"sensors/{asset}", one) for asset, one in sent])))


def save(sent, folder):
    """A file an asset."""
    for asset in dict(sent):
        rows = [one for name, one in sent if name == asset]
        keys = list(dict.fromkeys(key for one in rows for key in one))
        lines = [
            keys,
            *([("Bad" if one[key] is None else one[key]) if key in one else "" for key in keys] for one in rows),
        ]
        (folder / f"{asset}.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return sorted(folder.glob("*.csv"))


def of(recordings):
    return minutes(
        (one.asset, sensor, int(time), value)
        for one in recordings
        for time, line in zip(one.readings.times, one.readings.values.tolist(), strict=True)
        for sensor, value in zip(one.readings.sensors, line, strict=True)
        if value == value
    )


@pytest.fixture
def both(tmp_path):
    """What the stream and the files give, having checked that they agree."""

    def read(sent, way=WAYS["a pattern"]):
        tags = tags_of(way, tmp_path)
        recordings, errors = read_tables(save(sent, tmp_path), settings_from({"tags": tags}))
        assert (of(recordings), errors) == (live(sent, tags), [])
        return of(recordings)

    return read


@pytest.mark.parametrize("way", WAYS)
def test_members_get_it_as_a_column_and_its_sender_is_no_asset(both, way):
    sent = [at(0, "weather", air=9.5), at(0, "p1", a=1), at(0.5, "p2", a=2), at(1, "fan", a=3)]
    name = "x" if "nothing" in way else "ambient"
    assert both(sent, WAYS[way]) == {
        "p1 a": {0: 1},
        f"p1 {name}": {0: 9.5},
        "p2 a": {0.5: 2},
        f"p2 {name}": {0.5: 9.5},
        "fan a": {1: 3},
    }


def test_it_makes_no_line_so_a_dead_member_stays_dead(both):
    sent = [
        at(0, "weather", air=9.5),
        at(1, "p1", a=1),
        at(2, "weather", air=8.5),
        at(3, "p1", a=None),
        at(9, "weather", air=7.5),
    ]
    assert both(sent) == {"p1 a": {1: 1, 3: BAD}, "p1 ambient": {1: 9.5}}


def test_each_line_takes_the_latest_reading_unless_that_is_stale(both):
    sent = [at(0, "weather", air=9.5), at(1, "p1", a=1), at(2, "p1", a=1), at(3, "weather", air=None)]
    sent += [at(4, "p1", a=1), at(5, "weather", air=7.5), at(6 + 2 * HOUR / MINUTE, "p1", a=1)]
    assert both(sent)["p1 ambient"] == {1: 9.5, 2: 9.5, 4: BAD}


def test_sensors_that_come_apart_bring_it_once_for_each_time():
    sent = [at(0, "weather", air=9.5), at(1, "p1", a=1), at(1, "p1", b=2)]
    decoded = decoder(tags=WAYS["a pattern"]).decode([message(f"sensors/{asset}", one) for asset, one in sent])
    assert [reading[1] for reading in listed(decoded)] == ["a", "ambient", "b"]


def test_heartbeat_of_a_member_with_a_model_carries_nothing():
    chosen = decoder(tags=WAYS["a pattern"])
    chosen.reserve(lambda asset: ("a", "ambient"))
    sent = [at(0, "weather", air=9.5), at(1, "p1", a=1), at(2, "p1", beat=1)]
    assert minutes(listed(chosen.decode([message(f"sensors/{asset}", one) for asset, one in sent])))["p1 ambient"] == {
        1: 9.5
    }


def test_backlog_gets_the_readings_of_its_own_time_and_a_clock_that_is_ahead_makes_nothing_late(both):
    sent = [at(minute, "weather", air=minute + 0.5) for minute in range(0, 60, 10)] + [
        at(minute, "p1", a=1) for minute in (5, 15)
    ]
    assert both(sent) == {"p1 a": {5: 1, 15: 1}, "p1 ambient": {5: 0.5, 15: 10.5}}


def test_members_own_sensor_comes_first_and_may_serve_the_others(both):
    sent = [at(0, "p1", a=1, ambient=9.5), at(0, "p2", a=2), at(0, "p3", a=3, ambient=20.5), at(1, "p3", a=3)]
    found = both(sent, {"rules": [{"match": "ambient", "asset": "p*", "scale": 2}]})
    assert [found[f"p{n} ambient"] for n in (1, 2, 3)] == [{0: 19}, {0: 19}, {0: 41}]


def test_each_line_shares_its_own_speed(both):
    rules = [{"match": "{line}.Speed", "asset": "{line}-*", "sensor": "speed"}]
    found = both(
        [at(0, "plc", **{"A.Speed": 1.5, "B.Speed": 2.5}), at(0, "A-fan", a=1), at(0, "B-fan", a=1)], {"rules": rules}
    )
    assert (found["A-fan speed"], found["B-fan speed"], len(found)) == ({0: 1.5}, {0: 2.5}, 4)


def test_each_row_has_its_own_name_and_scale(both):
    found = both(
        [at(0, "plc", PT9=1.5), at(0, "p1", a=1), at(0, "p2", a=1)],
        "tag,asset,sensor,scale\nPT9,p1,bar,1\nPT9,p2,kpa,100\n",
    )
    assert (found["p1 bar"], found["p2 kpa"]) == ({0: 1.5}, {0: 150})


@pytest.mark.parametrize("order", [("p1", "booster", "p2"), ("p3", "p1", "p2")])
def test_tag_that_each_machine_has_itself_is_not_shared(both, order):
    sent = [at(0, asset, flow=number + 0.5) for number, asset in enumerate(order)]
    found = both(sent, "tag,asset,unit\nflow,p1,l/s\nflow,p2,l/s\n")
    assert found == {f"{asset} flow": {0: number + 0.5} for number, asset in enumerate(order)}


def test_two_senders_are_not_mixed():
    chosen = decoder(tags={"rules": [{"match": "air", "asset": "p*"}]})
    sent = [at(0, "north", air=9.5), at(1, "south", air=30.5), at(2, "p1", a=1)]
    decoded = chosen.decode([message(f"sensors/{asset}", one) for asset, one in sent])
    assert (minutes(listed(decoded))["p1 air"], reasons(decoded)) == ({2: 9.5}, {Reason.NAME_CLASH: 1})


@pytest.mark.parametrize("seed", range(5))
def test_batches_and_restarts_change_nothing(seed, tmp_path):
    chance = random.Random(seed)
    tags = tags_of("tag,asset,unit\nflow,p1,\nflow,p2,\nair,p*,°C\n", tmp_path)
    sent = []
    for number in range(300):
        asset, sensor = chance.choice(
            [("weather", "air"), ("p1", "a"), ("p2", "a"), ("p3", "a"), ("main", "flow")] * 20
            + [("p2", "air"), ("p1", "flow")]
        )
        name, one = at(number + chance.choice([0, 0, -20.5]), asset, **{sensor: chance.choice([number, number, None])})
        sent.append(message(f"sensors/{name}", one))
    whole, chosen, pieces = decoder(tags=tags).decode(sent), decoder(tags=tags), []
    while sent:
        size = chance.randint(1, 30)
        pieces += listed(chosen.decode(sent[:size]))
        del sent[:size]
        chosen = decoder(tags=tags, state=chosen.snapshot()) if chance.random() < 0.3 else chosen
    assert sorted(pieces) == sorted(listed(whole))
    assert whole.units["p3"] == {"air": "°C"}


def test_one_export_of_all_tags_gives_a_picked_member_the_shared_ones(tmp_path):
    (path := tmp_path / "all.csv").write_text("time,U.p1.a,U.p2.a,U.Site.Air\n2026-11-17T08:30:00Z,1,2,9.5\n")
    rules = [{"match": "U.Site.Air", "asset": ["p1"], "sensor": "ambient"}, {"match": "U.{asset}.{sensor}"}]
    settings = settings_from({"tags": {"rules": rules}})
    assert of(read_tables([path], settings, "p1")[0]) == {"p1 a": {0: 1}, "p1 ambient": {0: 9.5}}
    assert of(read_tables([path], settings, "p2")[0]) == {"p2 a": {0: 2}}
    assert split_shared([path, path], settings) == ([path, path], [])


def test_file_of_a_shared_sensor_keeps_its_name_where_the_others_are_given_an_asset(tmp_path):
    files = save([at(0, "weather", air=9.5), at(1, "january", a=1)], tmp_path)
    recordings, _ = read_tables(files, settings_from({"tags": WAYS["a pattern"]}), "p1")
    assert of(recordings) == {"p1 a": {1: 1}, "p1 ambient": {1: 9.5}}


def test_job_that_takes_each_file_by_itself_can_borrow_the_shared_sensors(tmp_path):
    p1, weather = save([at(0, "weather", air=9.5), at(0, "p1", a=1)], tmp_path)
    settings = settings_from({"tags": WAYS["a pattern"]})
    assert split_shared([p1, weather], settings) == ([p1], [weather])
    for asset in (None, "p1"):
        (stream,), errors = stream_tables([p1], settings, asset, shared_from=[weather])
        assert (of([stream.load()]), errors) == ({"p1 a": {0: 1}, "p1 ambient": {0: 9.5}}, [])


def test_file_of_a_shared_sensor_alone_is_still_shown(cli, tmp_path):
    (path,) = save([at(0, "weather", air=9.5)], tmp_path)
    result = cli("convert", path, "--set", f"tags.rules={[RULE]}")
    assert result.stdout == "time,ambient\n2026-11-17T08:30:00Z,9.5\n"
    assert '"air" is shared by "p*", but no readings of those are here' in result.stderr
