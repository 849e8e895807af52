"""Compare the architectures on labelled recordings: detection, forecasts and cost.

    python -m benchmarks.architectures FOLDER [ARCHITECTURE...]

FOLDER holds sets as labelled.py describes them.
"""

from __future__ import annotations

import math
import time
import timeit
from pathlib import Path
from statistics import geometric_mean
from typing import get_args

import click
import torch

from benchmarks.labelled import Machine, Tally, machines, sets_in
from forefault.display import table
from forefault.errors import NotEnoughData
from forefault.settings import AssetSettings
from forefault.settings.model import Architecture, ModelSettings
from forefault.simulation import compressor, mixer, pump
from forefault.times import DAY
from lstm_model.backtest import run_backtest
from lstm_model.model import Model
from lstm_model.networks import build_network
from lstm_model.training.train import train_model
from lstm_model.workbench.subject import Subject
from lstm_model.workbench.tuning.trial import TuningData, against_persistence, run_trial

_SENSORS, _HORIZON, _WINDOW_ROWS = 10, 10, (30, 1800)
_SIMULATED = {"pump": pump(4 * DAY), "compressor": compressor(4 * DAY), "mixer": mixer(4 * DAY)}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("architectures", nargs=-1, type=click.Choice(get_args(Architecture)))
def main(folder: Path, architectures: tuple[Architecture, ...]) -> None:
    torch.set_num_threads(1)
    architectures = architectures or get_args(Architecture)
    lines = [_on_set(one, name) for one in sets_in(folder) for name in architectures]
    titles = ("set", "architecture", "false alarm", "detected", "caught", "forecast error", "training cpu s")
    click.echo(table(titles, lines))
    click.echo("\n" + table(("forecast error", *_SIMULATED), map(_on_simulated, architectures)))
    titles = ("architecture", "weights", *(f"microseconds, {rows} rows" for rows in _WINDOW_ROWS))
    click.echo("\n" + table(titles, map(_inference_cost, architectures)))


def _on_set(folder: Path, architecture: Architecture) -> list[str]:
    tally, training, errors = Tally(), 0.0, []
    for machine in machines(folder, [f"model.architecture={architecture}"]):
        began = time.process_time()
        model = train_model(machine.normal, machine.settings)
        training += time.process_time() - began
        errors += _forecast_error(machine, model)
        for case in machine.cases:
            result = run_backtest(case.readings, model.detector(machine.settings), machine.settings, machine.name)
            tally.add(case, result.decisions.times, result.decisions.alarm)
    detection = (tally.figures().get(name, "") for name in ("false alarm", "detected", "caught"))
    return [folder.name, architecture, *detection, f"{geometric_mean(errors):.3f}" if errors else "", f"{training:.1f}"]


def _on_simulated(architecture: Architecture) -> list[str]:
    cases = (TuningData(name, readings, AssetSettings()) for name, readings in _SIMULATED.items())
    trials = (run_trial([case], {"model.architecture": architecture}, math.inf, ()) for case in cases)
    return [architecture, *(f"{trial.error:.3f}" for trial in trials)]


def _forecast_error(machine: Machine, model: Model) -> list[float]:
    """As a multiple of that of persistence, between the end of training and the first event, if there is room."""
    case = machine.cases[0]
    first_event = min((event.start for event in case.events if event.start >= case.judged_from), default=None)
    healthy = case.readings.between(case.judged_from - machine.settings.window, first_event)
    try:
        subject = Subject(machine.name, model, healthy, machine.settings)
    except NotEnoughData:
        return []
    ratios = [] if subject.in_sample else against_persistence(subject.hindcast, machine.settings)
    return [geometric_mean(ratios)] if ratios else []


@torch.inference_mode()
def _inference_cost(architecture: Architecture) -> list[str]:
    """Of one window alone, as the daemon scores it."""
    network = build_network(ModelSettings(architecture=architecture), _SENSORS, _SENSORS, _HORIZON)
    if network is None:
        return [architecture, "0", *("0" for _ in _WINDOW_ROWS)]
    costs = []
    for rows in _WINDOW_ROWS:
        names = {"network": network, "window": torch.randn(1, rows, _SENSORS)}
        seconds = min(timeit.repeat("network(window)", timer=time.process_time, number=20, globals=names)) / 20
        costs.append(f"{seconds * 1e6:,.0f}")
    return [architecture, f"{sum(parameter.numel() for parameter in network.parameters()):,}", *costs]


if __name__ == "__main__":
    main()
