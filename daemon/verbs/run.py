"""forefault run"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from forefault.cli import with_settings

if TYPE_CHECKING:
    from forefault.settings import Settings


@click.command()
@with_settings
def run(settings: Settings) -> None:
    """Score live readings from the broker, publish alerts and state, and serve metrics.

    It runs until SIGTERM or Ctrl-C, and reads its settings again on SIGHUP. An asset without a model is recorded until
    `forefault refresh` can learn it. To score without publishing alerts, add --set alerts.shadow=true.
    """
    from daemon.startup import run_daemon

    run_daemon(settings)
