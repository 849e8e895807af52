"""forefault tune"""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from forefault.cli import DURATION, period_option, say, with_period, with_settings
from forefault.errors import NotEnoughData, SettingsError
from forefault.jobs import Workers, with_workers

if TYPE_CHECKING:
    from forefault.settings import Settings
    from lstm_model.workbench.tuning.search import Plan
    from lstm_model.workbench.tuning.trial import TuningData

_ADAPTIVE_TRIALS = 30


@click.command()
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("--asset", metavar="NAME", help="The asset that the files belong to, or the one to pick from them.")
@with_period
@click.option("--search", type=click.Choice(["adaptive", "grid"]), help="[default: adaptive if Optuna is installed]")
@click.option("--try", "tries", multiple=True, metavar="KEY=A,B", help="Search only these settings. Repeatable.")
@click.option("--trials", type=click.IntRange(min=1), metavar="N", help="The most trials.  [default: 30; grid: all]")
@click.option("--budget", type=DURATION, default="10m", show_default=True, help="The most time for this run.")
@click.option("--restart", is_flag=True, help="Discard the trials of earlier runs on this data.")
@click.option("--out", type=Path, metavar="DIR", help="Also write tune.yaml, tune.csv and tune.html here.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every trial.")
@with_settings
@with_workers
def tune(settings: Settings, workers: Workers, restart: bool, out: Path | None, as_json: bool, **options: Any) -> None:
    """Search for the model settings that forecast later data best, and print them as YAML.

    Each trial trains on the first 80% of each asset's normal DATA and is judged on the rest. No model is stored.
    After an interrupt, the same command goes on where it stopped.
    """
    from lstm_model.workbench.output import text
    from lstm_model.workbench.output.tuning_page import write_tuning_files
    from lstm_model.workbench.tuning.journal import open_journal
    from lstm_model.workbench.tuning.result import result_of
    from lstm_model.workbench.tuning.search import Search

    plan = _plan(options["search"], options["tries"], options["trials"], options["budget"])
    cases, failed = _cases(settings, options["data"], options["asset"], options["start"], options["end"])
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with open_journal(settings.state_path, cases, restart=restart) as journal:
        search = Search(cases, plan, journal, say)
        try:
            search.run(workers)
        except KeyboardInterrupt:
            failed = True
            say("Interrupted.")
    result = result_of(search)
    if out:
        write_tuning_files(out, result)
    click.echo(text.as_json(result) if as_json else result.as_yaml())
    if search.left:
        say(f"Trials left: {search.left}. Run the same command again to go on.")
    if failed or search.errors:
        raise SystemExit(1)


def _plan(search: str | None, tries: tuple[str, ...], trials: int | None, budget: int) -> Plan:
    from lstm_model.workbench.tuning.search import Plan
    from lstm_model.workbench.tuning.space import Space

    space, adaptive = Space.parse(tries), search != "grid"
    if adaptive and not find_spec("optuna"):
        missing = "The adaptive search needs Optuna. Install Forefault with its extra, `forefault[tune]`."
        if search:
            raise SettingsError(missing)
        say(f"{missing} Searching the grid instead.")
        adaptive = False
    return Plan(space, adaptive, trials or (_ADAPTIVE_TRIALS if adaptive else space.size), budget)


def _cases(
    settings: Settings, data: tuple[Path, ...], asset: str | None, start: str | None, end: str | None
) -> tuple[list[TuningData], bool]:
    """The assets to tune on, longest first, and whether any file failed."""
    from forefault.tables import read_tables
    from lstm_model.workbench.tuning.trial import TuningData

    period = period_option(start, end, settings)
    recordings, errors = read_tables(data, settings, asset, thin=True)
    for error in errors:
        say(str(error))
    if not recordings:
        raise NotEnoughData("There is no data to tune on.")
    cases = [TuningData(one.asset, one.readings.between(*period), settings.for_asset(one.asset)) for one in recordings]
    return sorted(cases, key=lambda case: (-len(case.readings), case.asset)), bool(errors)
