import json

import numpy as np
import pandas as pd
import pytest
import yaml

from forefault.readings import Readings
from forefault.settings import settings_from
from forefault.simulation import compressor, pump, write_csv
from forefault.times import DAY, HOUR, MINUTE
from lstm_model.workbench import tuning
from lstm_model.workbench.adaptive import suggest
from lstm_model.workbench.trials import USUAL, Space, Trial, TuningData, run_trial
from tests.support.browser import open_report

QUICK = ("--set", "training.epochs=2", "--set", "training.epoch_examples=256", "--jobs", 1)
GRID = ("--search", "grid", "--try", "model.width=4,8", "--try", "training.learning_rate=0.001,0.01")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_csv(compressor(DAY, MINUTE), tmp_path_factory.mktemp("tune") / "compressor.csv")


@pytest.fixture
def tune(cli, data):
    return lambda *options, status=0: json.loads(cli("tune", data, "--json", *QUICK, *options, status=status).stdout)


@pytest.fixture
def tried(monkeypatch):
    """The choices that were really trained. The one numbered `tried.interrupt_at` meets a Ctrl-C."""

    class Tried(list):
        interrupt_at = None

    def counting(cases, choice, *more):
        if choice:
            choices.append(choice)
            if len(choices) == choices.interrupt_at:
                raise KeyboardInterrupt
        return run_trial(cases, choice, *more)

    choices = Tried()
    monkeypatch.setattr(tuning, "run_trial", counting)
    return choices


def test_a_grid_tries_everything_and_prints_settings_that_train_accepts(cli, data, tmp_path):
    result = cli("tune", data, *QUICK, *GRID, "--set", "training.learning_rate=1e39", "--out", tmp_path / "out")
    trials = pd.read_csv(tmp_path / "out/tune.csv").sort_values("error", kind="stable")
    assert len(trials.groupby(["model.width", "training.learning_rate"])) == 4
    assert yaml.safe_load(result.stdout) == {
        "model": {"width": trials["model.width"].iloc[0]},
        "training": {"learning_rate": trials["training.learning_rate"].iloc[0]},
    }
    assert "Trial 4: error" in result.stderr
    assert not (tmp_path / "state/models").exists()
    cli("train", data, "--config", tmp_path / "out/tune.yaml", *QUICK)
    with open_report(tmp_path / "out/tune.html") as page:
        assert page.locator(".chart").first.locator(".point").count() == 4


def test_an_interrupted_search_gives_its_best_and_then_goes_on(tune, tried):
    tried.interrupt_at = 3
    first = tune(*GRID, status=1)
    assert (len(first["trials"]), first["trials_left"]) == (2, 2)
    second = tune(*GRID)
    assert second["trials"][:2] == first["trials"]
    assert (len(second["trials"]), len(tried)) == (4, 5)


def test_trials_are_reused_only_for_the_same_data_and_settings(tune, tried):
    one = ("--search", "grid", "--try", "model.width=4")
    for options, count in [((), 1), ((), 1), (("--restart",), 2), (("--set", "training.seed=1"), 3)]:
        tune(*one, *options)
        assert len(tried) == count
    tune(*one, "--from", "2026-01-05T01:00")
    assert len(tried) == 4


def test_a_spent_budget_leaves_the_present_settings_as_the_winner(tune):
    result = tune("--budget", "1ms", "--set", "model.width=12")
    assert (result["trials"], result["trials_left"]) == ([], 30)
    assert result["settings"]["model"]["width"] == 12


def test_the_adaptive_search_repeats_nothing_and_a_diverged_trial_never_wins(tune):
    result = tune("--try", "training.learning_rate=0.001,1e39", "--try", "model.architecture=lstm,gru", "--jobs", 2)
    assert sorted(trial["state"] for trial in result["trials"]) == ["complete", "complete", "diverged", "diverged"]
    assert result["settings"]["training"]["learning_rate"] < 1


def test_the_adaptive_search_homes_in():
    space, trials = Space(USUAL), []
    for seed in range(24):
        choice = suggest(space, trials, lambda new: all(new != trial.choice for trial in trials), seed)
        error = 1 + (choice["model.architecture"] != "gru") + abs(np.log10(choice["training.learning_rate"] / 0.003))
        trials.append(Trial(choice, "complete", error, 0, []))
    errors = [trial.error for trial in trials]
    assert min(errors) == 1
    assert np.mean(errors[-10:]) < np.mean(errors[:6]) - 0.3


def case(readings):
    training = {"epochs": 6, "patience": 6, "epoch_examples": 128}
    return TuningData("pump", readings, settings_from({"training": training}).for_asset("pump"))


def test_a_trial_ends_early_if_it_trails_its_rivals_or_the_time_is_up():
    cases, choice = [case(pump(DAY // 2))], {"model.width": 4}
    assert run_trial(cases, choice, 600, [[1e9] * 6] * 3).state == "complete"
    pruned = run_trial(cases, choice, 600, [[1e-9] * 6] * 3)
    assert (pruned.state, len(pruned.curve), pruned.error) == ("pruned", 4, None)
    assert run_trial(cases, choice, 0, []).state == "out-of-time"


def test_a_trial_is_judged_on_later_data_than_it_trains_on():
    readings = pump(DAY // 2)
    values = readings.values.copy()
    values[len(values) * 4 // 5 :] *= 1.5
    same, changed = (
        run_trial([case(one)], {}, 600, []) for one in (readings, Readings(readings.sensors, readings.times, values))
    )
    assert changed.curve == same.curve
    assert changed.error != same.error


def test_an_asset_with_too_little_data_is_named_and_the_others_are_tuned(cli, data, tmp_path):
    short = write_csv(pump(HOUR), tmp_path / "fan.csv")
    result = cli("tune", data, short, "--json", *QUICK, "--try", "model.width=4", status=1)
    assert "fan: " in result.stderr
    assert json.loads(result.stdout)["assets"] == ["compressor"]
    assert "No asset is left" in cli("tune", short, *QUICK, status=1).stderr


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("model.widht=4", "Did you mean width?"),
        ("model.width=4,wide", "model.width"),
        ("window=5m,10m", "model or training key"),
        ("model.width", "model or training key"),
        ("model.horizon=1,2", "could not be compared"),
    ],
)
def test_a_wrong_space_is_refused_before_any_training(cli, data, entry, words):
    assert words in cli("tune", data, "--try", entry, status=2).stderr
