"""Run the jobs and print one table."""

from __future__ import annotations

import importlib
import json
import os
import pkgutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

import benchmarks.jobs
from benchmarks.bench import Bench
from benchmarks.figures import Figure, number

JOBS = [module.name for module in pkgutil.iter_modules(benchmarks.jobs.__path__) if not module.name.startswith("_")]
Results = dict[tuple[str, str], dict[float, Figure]]  # By job and figure, then by scale.


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("jobs", nargs=-1, type=click.Choice(JOBS))
@click.option(
    "--scale",
    "scales",
    type=click.FloatRange(min=0, min_open=True),
    multiple=True,
    default=[1],
    help="Times the usual size. Repeat it, as in --scale 1 --scale 10, to see how costs grow.",
)
@click.option("--json", "as_json", is_flag=True, help="One line of JSON a figure.")
def main(jobs: tuple[str, ...], scales: tuple[float, ...], as_json: bool) -> None:
    """Time the named jobs, or all of them, in CPU time. Exits with 1 if a job fails or misses a target."""
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(pool, "1")  # For the baseline as for the product.
    results: Results = {}
    broken = []
    for job in jobs or JOBS:
        for scale in scales:
            try:
                for figure in _measure(job, scale):
                    results.setdefault((job, figure.name), {})[scale] = figure
            except Exception:
                traceback.print_exc()
                broken.append(job)
    if as_json:
        _print_json(results)
    else:
        Console(width=None if sys.stdout.isatty() else 200).print(_table(results, scales))
    missed = [name for (_, name), figures in results.items() if 1 in figures and figures[1].met is False]
    if broken:
        click.echo(f"Failed to run: {', '.join(dict.fromkeys(broken))}.", err=True)
    sys.exit(bool(broken or missed))


def _measure(job: str, scale: float) -> Iterator[Figure]:
    module = importlib.import_module(f"benchmarks.jobs.{job}")
    click.echo(f"{job}, at {scale:g}×: {(module.__doc__ or '').partition(chr(10))[0]}", err=True)
    with tempfile.TemporaryDirectory(prefix="forefault-benchmark-") as work:
        for figure in module.measure(Bench(Path(work), scale)):
            click.echo(f"  {figure.name}: {number(figure.value)} {figure.unit}", err=True)
            yield figure


def _print_json(results: Results) -> None:
    for (job, _), figures in results.items():
        for scale, figure in figures.items():
            verdict = figure.met if scale == 1 else None
            click.echo(json.dumps({"job": job, "scale": scale, **asdict(figure), "met": verdict}))


def _table(results: Results, scales: tuple[float, ...]) -> Table:
    """The baseline is shown for the first scale. Targets hold at the usual size, and are judged only there."""
    values = [Column(f"At {scale:g}×", justify="right") for scale in scales]
    beside = [Column(title, justify="right") for title in ("Baseline", "Better by")]
    table = Table("Job", "Figure", "Unit", *values, *beside, "Target", "Verdict", box=box.MARKDOWN)
    for (job, name), figures in results.items():
        first = next(iter(figures.values()))
        met = figures[1].met if 1 in figures else None
        table.add_row(
            job,
            name,
            first.unit,
            *(number(figures[scale].value) if scale in figures else "" for scale in scales),
            number(first.baseline),
            f"{first.advantage:.2f}×" if first.advantage else "",
            first.target,
            {True: "[green]met", False: "[red]MISSED", None: ""}[met],
        )
    return table


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that a job stops its broker and daemon.
    main()
