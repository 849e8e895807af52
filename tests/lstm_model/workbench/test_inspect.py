import json
from types import SimpleNamespace

import numpy as np
import pytest

from forefault.pipeline.detector import Layout, SensorProfile
from forefault.pipeline.resampling import Rows
from lstm_model.workbench.accuracy import Hindcast
from lstm_model.workbench.inspection import forecast_findings
from tests.support.browser import open_report


@pytest.fixture
def inspect(cli, tmp_path):
    def run(file, *options, status=0):
        return json.loads(cli("inspect", file, "--json", "--out", tmp_path, *options, status=status).stdout)

    return run


def test_the_report_shows_gates_attention_curves_errors_and_alerts(trained, inspect, failing_file, tmp_path):
    trained("model.architecture=lstm-attention", "model.layers=2", "model.width=8", "training.epochs=6")
    result = inspect(failing_file)
    for gate in ("forget", "input", "output"):
        assert 0 < result["gates"][gate]["mean"] < 1
        assert 0 < result["gates"][gate]["std"] < 0.5
    assert [layer["name"] for layer in result["layers"]] == ["Layer 1", "Layer 2"]
    assert 1 <= result["memory"]["rows"] <= result["memory"]["window_rows"] == 120
    assert len(result["training"]["epochs"]) == 6
    assert result["scores"]["alerts"] == len(result["around_alerts"]) > 0
    assert result["around_alerts"][0]["before"] != result["around_alerts"][0]["after"]
    assert 0 < result["scores"]["share_over_threshold"] < 0.5
    with open_report(tmp_path / "pump.inspect.html") as page:
        assert page.locator(".heatmaplayer image").count() == 2 * 4 + 1  # Four for each layer, and the attention.
        assert {"Loss", "Learning rate", "Gradient norm"} <= set(page.locator("figcaption").all_inner_texts())


@pytest.mark.parametrize(
    ("architecture", "gates", "attends"),
    [
        ("gru", {"forget", "input", "reset"}, False),
        ("bilstm", {"forget", "input", "output"}, False),
        ("lstm", {"forget", "input", "output"}, False),
        ("transformer", set(), True),
        ("linear", set(), False),
    ],
)
def test_each_architecture_is_saved_scored_and_inspected(trained, inspect, failing_file, architecture, gates, attends):
    trained(f"model.architecture={architecture}", "model.width=8")
    result = inspect(failing_file)
    assert result["architecture"] == architecture
    assert result["scores"]["alerts"]
    assert set(result["gates"] or ()) == gates
    assert [sum(layer) for layer in result["attention"] or ()] == [pytest.approx(1, abs=1e-4)] * attends


def test_a_training_that_diverges_is_reported_and_never_becomes_current(cli, trained, inspect, normal_file, tmp_path):
    trained()
    runaway = ("--set", "training.learning_rate=1e39")
    assert "diverged" in cli("train", normal_file, *runaway, status=1).stderr
    result = inspect(normal_file, "--trial", *runaway, status=1)
    assert (result["model"], result["findings"][0]["code"]) == (None, "nan-loss")
    assert "stopped being a number" in (tmp_path / "pump.inspect.html").read_text()
    assert "pump, model v1 (lstm)" in cli("inspect", normal_file, "--out", tmp_path).stdout


WAVE = np.sin(np.arange(2000) / 5)


def judged(forecast):
    """The accuracy on a wave of a model that is `forecast(the right answer, the last row)`."""

    def predict(windows):
        last, before = windows[:, -1:], windows[:, -2:-1]
        return forecast(2 * np.cos(1 / 5) * last - before, last)

    layout = Layout((SensorProfile("wave", 1, None),), period=1, window=5, step=1)
    scaler = SimpleNamespace(scale=np.array([0.5]))
    model = SimpleNamespace(layout=layout, spread=np.full((1, 1), 0.1), scaler=scaler, forecast=predict)
    past = Hindcast(model, Rows(np.arange(len(WAVE)), WAVE[:, None]), np.arange(4, len(WAVE)))
    return past.by_sensor(0.9, lambda _: None)


def test_error_figures_are_those_of_the_forecasts():
    (wave,) = judged(lambda right, _: right + 0.03)
    assert (wave.mse, wave.mae, wave.rmse, wave.bias) == pytest.approx((0.0009, 0.03, 0.03, 0.03))
    assert (wave.scaled_bias, wave.range_ratio, wave.coverage) == pytest.approx((0.06, 1, 1))


@pytest.mark.parametrize(
    ("forecast", "codes"),
    [
        (lambda right, _: right + 0.04, []),
        (lambda right, _: right - 0.06, ["bias"]),
        (lambda _, last: last, ["no-better-than-persistence"]),
        (lambda right, _: 0.45 * right, ["narrow-range", "no-better-than-persistence"]),
        (lambda right, _: 2.1 * right, ["wide-range", "no-better-than-persistence"]),
    ],
)
def test_each_fault_of_a_forecast_is_found_and_names_its_sensor(forecast, codes):
    findings = forecast_findings(judged(forecast))
    assert [finding.code for finding in findings] == codes
    assert all("wave" in finding.what for finding in findings)
