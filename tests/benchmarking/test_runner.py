import importlib
import json
import sys
from contextlib import chdir
from types import SimpleNamespace

import pandas as pd
import pytest
from click.testing import CliRunner

from benchmarks import baseline
from benchmarks.__main__ import JOBS, main
from benchmarks.bench import Bench, CommandFailed
from benchmarks.figures import Figure
from forefault.simulation import START, pump, with_offset, write_csv
from forefault.times import HOUR


def run_with(monkeypatch, measure, *options):
    monkeypatch.setitem(sys.modules, "benchmarks.jobs.train", SimpleNamespace(__doc__="A job.", measure=measure))
    return CliRunner().invoke(main, ["train", *options])


@pytest.mark.parametrize("job", JOBS)
def test_every_job_loads_and_says_what_it_times(job):
    module = importlib.import_module(f"benchmarks.jobs.{job}")
    assert module.__doc__
    assert callable(module.measure)


@pytest.mark.parametrize(
    ("figure", "met"),
    [
        (Figure("cost", 4, "s", baseline=10, factor=2), True),
        (Figure("cost", 6, "s", baseline=10, factor=2), False),
        (Figure("cost", 6, "s", baseline=10), None),
        (Figure("rate", 25, "/s", rate=True, baseline=10, factor=2), True),
        (Figure("rate", 25, "/s", rate=True, baseline=10, factor=2, limit=30), False),
        (Figure("size", 11, "MB", limit=10), False),
    ],
)
def test_figure_is_judged_in_its_own_direction(figure, met):
    assert figure.met is met


def test_cost_is_the_commands_own_with_its_children(tmp_path):
    child = "import time\nheld = b'x' * (80 << 20)\nwhile time.process_time() < 0.15: pass"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}]); print('done')"
    cost = Bench(tmp_path).run([sys.executable, "-c", parent])
    assert (cost.output, cost.cpu >= 0.15, cost.memory >= 80) == ("done\n", True, True)
    assert Bench(tmp_path).run(["true"]).memory < 30  # Nothing of this large process is counted.
    with pytest.raises(CommandFailed, match="the cause"):
        Bench(tmp_path).run([sys.executable, "-c", "raise SystemExit('the cause')"])


def test_table_sets_the_scales_side_by_side_and_judges_the_usual_size(monkeypatch):
    def measure(bench):
        yield Figure("Rows", bench.sized(4), "CPU s", baseline=10, factor=2)

    result = run_with(monkeypatch, measure, "--scale", "1", "--scale", "10")
    row = [cell.strip() for cell in result.stdout.strip().splitlines()[-1].split("|")[1:-1]]
    assert (result.exit_code, row) == (0, ["train", "Rows", "CPU s", "4", "40", "10", "2.50×", "2× better", "met"])


def test_missed_target_or_broken_job_fails_the_run_and_keeps_its_figures(monkeypatch):
    def breaks(_):
        yield Figure("Rows", 1, "CPU s")
        raise CommandFailed

    broken = run_with(monkeypatch, breaks, "--json")
    assert (broken.exit_code, json.loads(broken.stdout)["value"]) == (1, 1)
    missed = run_with(monkeypatch, lambda _: [Figure("Rows", 3, "CPU s", limit=2)])
    assert (missed.exit_code, "MISSED" in missed.stdout) == (1, True)


def test_baseline_trains_and_finds_a_gross_fault(tmp_path):
    write_csv(pump(3 * HOUR), tmp_path / "normal" / "pump.csv")
    write_csv(with_offset(pump(2 * HOUR), "bearing_temp", 40, START + HOUR), tmp_path / "pump.csv")
    with chdir(tmp_path):
        for line in ("train normal state --epochs 2", "backtest pump.csv state out.csv"):
            CliRunner().invoke(baseline.main, line, catch_exceptions=False)
    alarm = pd.read_csv(tmp_path / "out.csv").alarm
    assert (alarm[:30].mean() < 0.2, alarm[30:].all()) == (True, True)
