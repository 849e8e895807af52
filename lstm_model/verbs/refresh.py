"""forefault refresh"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from forefault.cli import say, with_settings
from forefault.errors import SettingsError
from forefault.jobs import Workers, with_workers

if TYPE_CHECKING:
    from forefault.settings import Settings


@click.command()
@click.argument("assets", nargs=-1)
@click.option("--force", is_flag=True, help="Also assets that are not due. The gate still decides.")
@click.option("--new-baseline", "anew", is_flag=True, help="Take the named assets' history as normal, with no gate.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line an asset.")
@with_settings
@with_workers
def refresh(
    settings: Settings, assets: tuple[str, ...], force: bool, anew: bool, as_json: bool, workers: Workers
) -> None:
    """Train on recorded history, and promote what passes the gate.

    ASSETS are names, or patterns such as 'pump-*'; all assets if none is given. Made for a timer: it passes over assets
    that are not due, and is safe to kill and to start twice.
    """
    from forefault.display import named
    from forefault.history import History
    from lstm_model.refresh.listing import outcome_json, outcome_text
    from lstm_model.refresh.trainer import AlreadyRunning, Trainer

    if anew and not assets:
        raise SettingsError("--new-baseline accepts all wear so far as normal. Name the assets that you have checked.")
    history = History(settings.state_path)
    recorded = history.assets()
    if not recorded:
        say(f"There is no history in {history.root} yet. forefault run records it.")
    chosen, failed = sorted(named(assets, recorded, "asset with history")), False
    try:
        for asset, outcome in Trainer(settings).refresh(chosen, workers, force=force, anew=anew):
            click.echo(outcome_json(asset, outcome) if as_json else outcome_text(asset, outcome))
            failed |= outcome.result == "failed"
    except AlreadyRunning:
        say(f"Another refresh is running on {settings.state_path}, so this one has nothing to do.")
    if failed:
        raise SystemExit(1)
