"""forefault demo"""

from __future__ import annotations

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from forefault.cli import with_settings
from forefault.errors import SettingsError

if TYPE_CHECKING:
    from forefault.settings import Settings


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="forefault-demo",
    show_default=True,
    help="Folder for the data, models and report.",
)
@click.option(
    "--seconds", type=click.FloatRange(1, 3600), default=15, show_default=True, help="How long the live part plays."
)
@click.option("--console", is_flag=True, help="Leave a plant running instead, with the console and a login.")
@with_settings
def demo(settings: Settings, out: Path, seconds: float, console: bool) -> None:
    """Run the whole product on a simulated plant.

    It trains on three pumps, streams a bearing failure through the real daemon and a built-in broker, and leaves a
    report. It uses neither your configuration file, your state folder nor your broker. --set applies, as in
    --set threshold=4.
    """
    from daemon.demo.show import Show
    from daemon.demo.stage import leave_the_installation
    from daemon.demo.tour import run_tour
    from forefault.settings import load_settings

    overrides = settings.origin.overrides
    if own := [override for override in overrides if override.startswith(("mqtt", "sources", "daemon.name"))]:
        raise SettingsError(f"--set {own[0].partition('=')[0]}: the demo has a broker and topics of its own.")
    leave_the_installation()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the daemon is stopped too.
    if console:
        with suppress(KeyboardInterrupt):
            run_tour(out, overrides)
    elif not Show(out, overrides, seconds).run(load_settings(None, overrides).step).warning:
        raise SystemExit(1)
