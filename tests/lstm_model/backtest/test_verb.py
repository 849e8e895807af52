import csv
import gzip
import json

import pytest

from forefault.history import HistoryWriter
from forefault.settings import settings_from
from forefault.simulation import START, BearingFailure, pump, write_csv
from forefault.times import DAY, HOUR, MINUTE, format_time, parse_time
from tests.support.browser import open_report
from tests.support.schemas import check_alert

pytestmark = pytest.mark.usefixtures("store")

LATER = START + 5 * DAY
ONSET, FAILURE = LATER + 16 * HOUR, LATER + 24 * HOUR
FAILING = pump(DAY, start=LATER, bearing=BearingFailure(ONSET, FAILURE))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def failing(tmp_path):
    return write_csv(FAILING, tmp_path / "pump.csv")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_writes_scores_alerts_and_a_report_and_changes_no_state(cli, failing, out, tmp_path):
    before = contents(tmp_path / "state")
    said = cli("backtest", failing, "--out", out).stdout
    assert contents(tmp_path / "state") == before
    assert sorted(path.name for path in out.iterdir()) == ["pump.alerts.jsonl", "pump.html", "pump.scores.csv"]
    alerts, scores = lines(out / "pump.alerts.jsonl"), table(out / "pump.scores.csv")
    for alert in alerts:
        check_alert(alert)
    assert ONSET < parse_time(alerts[0]["time"]) < FAILURE - 2 * HOUR
    assert alerts[0]["summary"] in said
    assert [row["time"] for row in scores[:2]] == [format_time(LATER + n * MINUTE) for n in (30, 35)]
    assert next(row["time"] for row in scores if row["alarm"] == "true") == alerts[0]["time"]
    assert scores[-1]["sensor"] in ("vibration", "bearing_temp")


def test_one_bad_file_stops_no_other(cli, failing, out, tmp_path):
    (tmp_path / "empty.csv").write_text("")
    write_csv(FAILING, tmp_path / "fan.csv")
    said = cli("backtest", tmp_path / "empty.csv", tmp_path / "fan.csv", failing, "--out", out, status=1).stderr
    assert "empty.csv" in said
    assert "fan has no model" in said
    assert "--asset: pump" in said
    assert {path.name.split(".")[0] for path in out.iterdir()} == {"pump"}


def test_files_of_one_name_keep_their_own_results_however_many_jobs_run(cli, failing, out, tmp_path):
    (tmp_path / "june").mkdir()
    packed = tmp_path / "june" / "pump.csv.gz"
    packed.write_bytes(gzip.compress(failing.read_bytes()))
    for jobs in (1, 2):
        cli("backtest", failing, packed, "--out", out / str(jobs), "--jobs", jobs)
    scores = [path.read_bytes() for path in out.glob("*/*.scores.csv")]
    assert (len(scores), len(set(scores))) == (4, 1)
    assert (out / "2" / "pump-2.html").exists()


def test_a_file_of_several_assets_gives_results_for_each(cli, failing, out, store, model):
    store.save("../b", model)
    header, *rows = failing.read_text().splitlines()
    failing.write_text("\n".join([f"asset,{header}", *(f"{name},{row}" for row in rows for name in ("pump", "../b"))]))
    done = json.loads(cli("backtest", failing, "--out", out, "--json").stdout)["backtests"]
    assert sorted(one["asset"] for one in done) == ["../b", "pump"]
    assert sorted(path.name for path in out.glob("*.html")) == ["pump.%2E.%2Fb.html", "pump.pump.html"]


@pytest.mark.parametrize(
    ("readings", "options", "words"),
    [
        (FAILING[:20], (), "It takes 30m of usable readings"),
        (FAILING, ("--from", "2030-01-01"), "no readings in the chosen period"),
        (FAILING, ("--set", "window=1h"), "window"),
        (FAILING, ("--model", "v7"), "no model version v7"),
        (FAILING, ("--set", "running.sensor=speed", "--set", "running.above=1e6"), "speed is never above"),
    ],
)
def test_it_says_why_nothing_was_scored(cli, tmp_path, out, readings, options, words):
    assert words in cli("backtest", write_csv(readings, tmp_path / "pump.csv"), "--out", out, *options, status=1).stderr


def test_other_sensors_are_named(cli, tmp_path, out, failing):
    partial = write_csv(FAILING.select(FAILING.sensors[:-1]), tmp_path / "partial.csv")
    assert "Scored without vibration" in cli("backtest", partial, "--asset", "pump", "--out", out).stderr
    failing.write_text("time,level\n2026-01-01T00:00Z,1\n2026-01-01T00:01Z,2\n")
    assert "but this has level" in cli("backtest", failing, "--out", out, status=1).stderr


def test_recorded_history_gives_the_files_alerts(cli, failing, out, tmp_path):
    assert "no history of pump" in cli("backtest", "--asset", "pump", "--out", out, status=1).stderr
    writer = HistoryWriter(tmp_path / "state", settings_from({}).history)
    writer.add("pump", FAILING)
    writer.close()
    cli("backtest", "--asset", "pump", "--out", out / "history")
    cli("backtest", failing, "--out", out / "file")
    history, file = (
        [(a["id"], a["event"], a["time"]) for a in lines(out / source / "pump.alerts.jsonl")]
        for source in ("history", "file")
    )
    assert history == file != []


def test_refreshing_on_the_way_is_logged(cli, failing, out, tmp_path):
    before = contents(tmp_path / "state")
    said = cli("backtest", failing, "--out", out, "--refresh-every", "20h", "--set", "model.architecture=linear").stdout
    assert "Refreshes:" in said
    assert lines(out / "pump.refreshes.jsonl")[0]["reason"]
    assert contents(tmp_path / "state") == before


def test_events_give_warning_time_and_a_table_of_thresholds(cli, failing, out, tmp_path):
    events = tmp_path / "failures.csv"
    events.write_text(f"Machine;Start;Failure\npump;{format_time(ONSET)};{format_time(FAILURE)}\nfan;;2026-01-11\n")
    done = cli("backtest", failing, "--out", out, "--events", events, "--json")
    figures, raised = json.loads(done.stdout), parse_time(lines(out / "pump.alerts.jsonl")[0]["time"])
    assert [figures["events"][key] for key in ("caught", "warned_2h_ahead", "false_alerts")] == [1, 1, 0]
    assert figures["events"]["median_warning_hours"] == pytest.approx((FAILURE - raised) / HOUR, abs=1e-3)
    assert "Left out 1 of the 2 events" in done.stderr
    assert "<- set" in cli("backtest", failing, "--out", out, "--events", events).stdout


def test_it_needs_something_to_run_on(cli, out):
    assert "Name the files" in cli("backtest", "--out", out, status=2).stderr


def test_many_reports_share_the_chart_library_and_one_alone_holds_it(cli, failing, out, tmp_path):
    cli("backtest", failing, "--out", tmp_path / "alone")
    other = write_csv(FAILING, tmp_path / "other.csv")
    cli("backtest", failing, other, "--asset", "pump", "--out", out, "--jobs", 1, "--set", "timezone=America/St_Johns")
    library = (out / "plotly.min.js").read_bytes()
    assert library in (tmp_path / "alone" / "pump.html").read_bytes()
    assert [report.stat().st_size < len(library) / 20 for report in out.glob("*.html")] == [True, True]
    with open_report(out / "other.html") as page:
        raised = parse_time(lines(out / "other.alerts.jsonl")[0]["time"]) - 3 * HOUR - 30 * MINUTE
        assert format_time(raised)[:16].replace("T", " ") + " NST" in page.inner_text("table")
        assert page.evaluate("document.querySelector('.chart').layout.shapes[0].x0")[:16] == format_time(raised)[:16]
