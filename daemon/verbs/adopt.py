"""forefault adopt"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from forefault.cli import say, with_settings
from forefault.errors import ForefaultError
from forefault.text import printable

if TYPE_CHECKING:
    from forefault.settings import Settings


@click.command()
@click.argument("assets", nargs=-1, required=True)
@click.option("--from", "source", required=True, type=Path, metavar="DIR", help="The other state folder, or a copy.")
@with_settings
def adopt(settings: Settings, assets: tuple[str, ...], source: Path) -> None:
    """Copy assets from another daemon's state folder, with their model versions, history and labels.

    ASSETS are names, or patterns such as 'pump-*'. Stop this daemon first. The other folder is left as it is.
    """
    from daemon.operator.adopting import adopt_assets
    from forefault.display import counted

    failed = False
    for asset, found in adopt_assets(assets, source, settings):
        if isinstance(found, ForefaultError):
            say(str(found))
            failed = True
            continue
        versions = counted(found.versions, "model version") + (f" ({found.current} is current)" * bool(found.current))
        rest = f"{counted(found.rows, 'row')} of history and {counted(found.labels, 'label')}"
        click.echo(printable(f"{asset}: adopted {versions}, {rest}."))
    if failed:
        raise SystemExit(1)
