import csv
import io
import json

import pytest

from forefault.simulation import START
from forefault.times import DAY, HOUR, format_time, parse_time


def test_log_of_half_a_week_gives_rates_offenders_standing_alerts_and_csv(cli, watch, running):
    span = 3 * DAY + 12 * HOUR
    assets = {
        "quiet": running(span),
        "=noisy": running(span, *((day * DAY + 6 * HOUR, day * DAY + 8 * HOUR) for day in range(3))),
        "worn": running(span, (2 * DAY, span)),
    }
    watch(assets)
    found = json.loads(cli("alerts", "--json").stdout)
    assert [alert["asset"] for alert in found["alerts"]] == ["=noisy", "=noisy", "worn", "=noisy"]
    assert found["rate"]["weekly"] == pytest.approx(4 / 1.5, rel=0.01)
    offenders = [(one["asset"], one["weekly"]) for one in found["offenders"]]
    assert offenders == [("=noisy", pytest.approx(6, rel=0.01)), ("worn", pytest.approx(2, rel=0.01))]
    assert [one["asset"] for one in found["standing"]] == ["worn"]

    text = cli("alerts", "--limit", "2").stdout
    assert text.startswith("The latest 2 of 4.")
    assert "4 alerts (4 anomaly) in 1.50 asset-weeks: 2.67 an asset-week." in text
    assert "worn" in text.partition("Standing over 24 hours")[2]
    assert " CET " in cli("alerts", "--set", "timezone=Europe/Berlin").stdout

    rows = list(csv.DictReader(io.StringIO(cli("alerts", "--csv", "--limit", "1").stdout)))
    assert [(row["asset"], bool(row["cleared"])) for row in rows[1:3]] == [("'=noisy", True), ("worn", False)]
    assert START + 6 * HOUR <= parse_time(rows[0]["raised"]) < START + 7 * HOUR
    events = list(csv.DictReader(io.StringIO(cli("alerts", "=noisy", "--events", "--csv").stdout)))
    assert [row["event"] for row in events if row["event"] != "escalated"] == ["raised", "cleared"] * 3

    def narrowed(*options):
        return json.loads(cli("alerts", "--json", *options).stdout)

    second_day = narrowed("--from", format_time(START + DAY), "--until", format_time(START + 2 * DAY))
    assert second_day["rate"]["weekly"] == pytest.approx(7 / 3)
    ended_later = narrowed("--until", format_time(START + 7 * HOUR))["alerts"]
    assert [bool(alert["cleared"]) for alert in ended_later] == [True]
    assert [alert["asset"] for alert in narrowed("--open")["alerts"]] == ["worn"]
    assert narrowed("--kind", "sensor")["alerts"] == narrowed("--from", "1h")["alerts"] == []
    assert narrowed("quiet")["rate"]["weekly"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--csv", "--json"], "Choose one"),
        (["--from", "yesterday"], "--from: 'yesterday' is not a time"),
        (["--from", "1h", "--until", "2h"], "earlier than"),
        (["--notices", "--open"], "only by time"),
    ],
)
def test_wrong_usage_is_named(cli, options, message):
    assert message in cli("alerts", *options, status=2).stderr
