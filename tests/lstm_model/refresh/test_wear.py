"""The gate against wear and against poor candidates, through the code that `backtest --refresh-every` runs."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lstm_model.refresh.gate.bookmark import follow
from lstm_model.refresh.gate.trial import Contender
from lstm_model.refresh.gate.witness import Witness
from lstm_model.refresh.situation import Situation

from forefault.history import AlertPeriod
from forefault.labels import Label, marked
from forefault.periods import length, union, within, without
from forefault.readings import Readings
from forefault.settings import settings_from
from forefault.simulation import START, Wear, pump, with_offset, write_csv
from forefault.times import DAY, HOUR, MINUTE, WEEK, format_time
from lstm_model.backtest import run_backtest
from lstm_model.model import Model
from lstm_model.refresh import attempt
from lstm_model.refresh.job import Case, refresh_asset
from lstm_model.refresh.rehearsal import rehearse
from lstm_model.training.train import train_model
from lstm_model.versions import Manifest

TREE = {"model": {"architecture": "linear"}, "sensors": {"speed": {"context": True}, "ambient": {"context": True}}}
SETTINGS = settings_from(TREE).for_asset("pump")
LEARNED = START + WEEK


def life(days, **faults):
    return pump(days * DAY, 5 * MINUTE, ambient=True, **faults).select(("speed", "ambient", "bearing_temp", "current"))


@pytest.fixture(scope="module")
def baseline():
    return Model.from_files(train_model(life(7), SETTINGS).to_files(), "v1")


def situation_of(readings, model=None, settings=SETTINGS):
    manifest = Manifest.of("pump", "v1", model, "train") if model else None
    return Situation("pump", settings, int(readings.times[-1]), current=manifest, baseline=manifest)


def refreshed(readings, model):
    return refresh_asset(Case(situation_of(readings, model), readings, models={"v1": model.to_files()})).outcome


def failed(outcome):
    return {check.name for check in outcome.checks if not check.passed}


def test_bearing_that_warms_15_degrees_in_three_weeks_is_caught_in_the_first_despite_daily_refresh(cli, tmp_path):
    wear = Wear(START + 9 * DAY, START + 30 * DAY)
    file = write_csv(pump(16 * DAY, 5 * MINUTE, wear=wear), tmp_path / "pump.csv")
    quick = ("--set", "training.epochs=2")
    cli("train", file, "--until", format_time(LEARNED), *quick)
    cli("backtest", file, "--refresh-every", "1d", "--out", tmp_path, *quick)
    first = json.loads((tmp_path / "pump.alerts.jsonl").read_text().splitlines()[0])
    assert (first["sensors"][0]["name"], first["time"] > format_time(wear.start)) == ("bearing_temp", True)
    assert '"promoted"' in (tmp_path / "pump.refreshes.jsonl").read_text()
    assert [path.name for path in (tmp_path / "state/models/pump").glob("v*")] == ["v1"]


def test_wear_too_slow_to_alert_between_refreshes_is_caught_by_the_baseline_in_time(baseline, monkeypatch):
    readings = life(22, wear=Wear(LEARNED + DAY, LEARNED + DAY + 10 * WEEK))
    unrefreshed = run_backtest(readings, baseline.detector(SETTINGS), SETTINGS, "pump").periods()[0][0]
    monkeypatch.setattr("lstm_model.refresh.gate.checks.Gate.checks", lambda *_: ())  # The last defence, by itself.

    backtest, outcomes = rehearse([readings], baseline, SETTINGS, "pump", DAY)
    assert {"promoted", "reverted"} <= {outcome.result for outcome in outcomes}
    assert backtest.periods()[0][0] <= unrefreshed + 2 * DAY
    assert backtest.decisions.alarm[-1]

    monkeypatch.setattr(Witness, "wear", lambda _: None)
    monkeypatch.setattr(Witness, "brewing", lambda _: None)
    unguarded, _ = rehearse([readings], baseline, SETTINGS, "pump", DAY)
    assert all(start > unrefreshed + 2 * DAY for start, _ in unguarded.periods())


def test_healthy_pump_is_refreshed_with_no_alert_and_no_lost_decision_however_it_is_cut(baseline):
    readings = life(11)
    backtest, outcomes = rehearse([readings], baseline, SETTINGS, "pump", 2 * DAY)
    assert [outcome.result for outcome in outcomes] == ["promoted"] * 2
    assert not backtest.alerts
    fixed = run_backtest(readings, baseline.detector(SETTINGS), SETTINGS, "pump")
    np.testing.assert_array_equal(backtest.decisions.times, fixed.decisions.times)
    chunks = (readings[first : first + 371] for first in range(0, len(readings), 371))
    assert rehearse(chunks, baseline, SETTINGS, "pump", 2 * DAY)[1] == outcomes


def train_on(monkeypatch, alter):
    monkeypatch.setattr(
        attempt, "train_model", lambda readings, *rest, **more: train_model(alter(readings), *rest, **more)
    )


def test_candidate_that_is_quiet_because_it_is_dull_is_rejected(baseline, monkeypatch):
    def shaken(readings):
        values = readings.values.copy()
        values[:, 2] += 6 * np.sin(readings.times / (9 * HOUR))
        return Readings(readings.sensors, readings.times, values)

    train_on(monkeypatch, shaken)
    outcome = refreshed(life(9), baseline)
    assert (outcome.result, "bearing_temp" in outcome.reason) == ("rejected", True)
    assert "injected wear" in failed(outcome) and "false alerts" not in failed(outcome)


def test_candidate_must_still_raise_an_earlier_alert_that_nobody_labelled(baseline, monkeypatch):
    size = 3 * baseline.description.grades.sensors[3].step_noticed
    readings = with_offset(life(11), "current", size, START + 8 * DAY, START + 8 * DAY + 2 * HOUR)
    assert {check.name: check.passed for check in refreshed(readings, baseline).checks}["earlier alerts"]

    def often(readings):
        for start in range(START, LEARNED, 7 * HOUR):
            readings = with_offset(readings, "current", 2 * size, start, start + 2 * HOUR)
        return readings

    train_on(monkeypatch, often)
    assert {"earlier alerts", "injected blips"} <= failed(refreshed(readings, baseline))


def test_candidate_that_cries_wolf_is_rejected(baseline, monkeypatch):
    train_on(monkeypatch, lambda readings: with_offset(readings, "bearing_temp", 40, 0))
    assert "false alerts" in failed(refreshed(life(9), baseline))


def test_offset_of_the_last_hours_holds_up_a_switch_if_its_direction_matters(baseline):
    offset = 2 * baseline.description.grades.sensors[2].wear_noticed
    end = START + 9 * DAY

    def brewing(amount, direction):
        settings = settings_from(TREE, settings_from({"sensors": {"bearing_temp": {"direction": direction}}}))
        model = Contender(baseline, settings.for_asset("pump"))
        run = model.run(with_offset(life(9), "bearing_temp", amount, end - 5 * HOUR), (LEARNED, end))
        deviation = Witness(model, run, DAY, known=[]).brewing()
        return deviation and deviation.sensor

    assert (brewing(offset, "high"), brewing(0, "both"), brewing(-offset, "high")) == ("bearing_temp", None, None)


def test_wear_that_begins_in_the_learning_period_is_left_out_of_the_first_model():
    readings = life(8, wear=Wear(START + 4 * DAY, START + 12 * DAY))
    verdict = refresh_asset(Case(situation_of(readings), readings))
    assert "bearing_temp" in verdict.outcome.reason
    model = Model.from_files(verdict.files, "v1")
    assert run_backtest(readings, model.detector(SETTINGS), SETTINGS, "pump").decisions.alarm[-1]


def test_baseline_remembers_the_wander_that_has_left_the_span():
    season = with_offset(life(40), "current", 3, START, ramp=40 * DAY)
    settings = settings_from(TREE | {"refresh": {"span": "10d", "every": "3d"}}).for_asset("pump")
    model = Model.from_files(train_model(season.between(None, LEARNED), settings).to_files(), "v1")
    witness, bookmark = Contender(model, settings), None
    for days in range(10, 41, 3):
        situation = situation_of(season.between(None, START + days * DAY), model, settings)
        recent = season.between(situation.start, situation.end)
        carried, moved = follow(witness, recent, situation, bookmark)
        bookmark = moved or bookmark
    unbroken = witness.run(season, (LEARNED, situation.end))
    afresh, _ = follow(witness, recent, situation, b"damaged")
    day = 288
    error = [
        abs(run.deviation[-7 * day :, 3].mean() - unbroken.deviation[-7 * day :, 3].mean()) for run in (carried, afresh)
    ]
    assert error[0] < error[1] / 4


def test_overhaul_explains_the_alerts_of_its_first_day_only(baseline):
    overhaul = Label(kind="overhaul", start=LEARNED + DAY, end=LEARNED + DAY)
    situation = replace(situation_of(life(12), baseline), labels=[overhaul])
    for hours, waits in ((2, False), (30, True)):
        alert = AlertPeriod("pump", "1", "anomaly", "v1", overhaul.start + hours * HOUR, None, ())
        assert (replace(situation, alerts=[alert]).obstacle() is not None) == waits


periods = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


def moments(periods):
    return {moment for start, end in periods for moment in range(start, end)}


@given(periods, periods)
def test_periods_behave_as_sets_of_moments(one, other):
    assert moments(without(one, other)) == moments(one) - moments(other)
    assert moments(within(one, other)) == moments(one) & moments(other)
    assert length(one) == len(moments(union(one)))
    labels = [
        Label(kind=kind, start=start, end=end)
        for kind, own in (("faulty", one), ("normal", other))
        for start, end in own
    ]
    assert marked(labels, "faulty") == without(one, other)
