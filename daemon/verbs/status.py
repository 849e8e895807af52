"""forefault status"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from forefault.cli import with_settings
from forefault.times import now

if TYPE_CHECKING:
    from forefault.settings import Settings


@click.command()
@click.argument("assets", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--check", is_flag=True, help="Exit with 1 if the daemon has a problem, or an asset alerts or is blind.")
@with_settings
def status(settings: Settings, assets: tuple[str, ...], as_json: bool, check: bool) -> None:
    """Show each asset's state and its reason, worst first.

    ASSETS are names, or patterns such as 'pump-*'. One asset alone is shown with its sensors.
    """
    from daemon.operator import overview
    from daemon.store.reading import read_status

    moment = now()
    found = read_status(settings.state_path, moment)
    shown = overview.chosen(found.assets, assets if found.pulse else ())
    problems = overview.troubles(found, settings.state_path, moment)
    if as_json:
        click.echo(overview.as_json(found, shown, problems))
    else:
        click.echo("\n".join(overview.as_text(found, shown, problems, moment, settings.timezone)))
    if check and (problems or any(map(overview.needs_attention, shown))):
        raise SystemExit(1)
