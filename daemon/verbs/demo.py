"""forefault demo and forefault replay"""

from __future__ import annotations

import math
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from forefault.cli import period_option, say, time_option, with_asset, with_period, with_settings
from forefault.errors import SettingsError
from forefault.times import now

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


def _speed(text: object) -> float:
    speed = math.inf if text == "max" else float(str(text).removesuffix("x"))
    # Slower, and the daemon's clock would close each window before its readings came.
    if not speed >= 1:
        raise ValueError("give a number of at least 1, or max")
    return speed


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path)
@click.option("--speed", type=_speed, default="60", metavar="N", show_default=True, help="Times real time, or max.")
@with_asset
@with_period
@click.option("--first-at", metavar="TIME", help="Move all times so that the first is this one, or `now`.")
@click.option("--topic", metavar="TOPIC", help="Where to publish.  [default: sensors/{asset}]")
@with_settings
def replay(
    settings: Settings,
    files: tuple[Path, ...],
    speed: float,
    asset: str | None,
    start: str | None,
    end: str | None,
    first_at: str | None,
    topic: str | None,
) -> None:
    """Publish a recording to the broker, as one JSON message a row.

    Readings keep their own times. A daemon that has seen later ones for the asset counts them as late, so replay
    into a fresh state folder, or under another name.
    """
    from daemon.replay import ReplayPlan, send_all
    from forefault.tables import stream_tables

    if first_at == "now" and speed > 1:
        raise SettingsError("--first-at now needs --speed 1. Any faster, and the readings would be from the future.")
    plan = ReplayPlan(settings, topic, *period_option(start, end, settings))
    first = None if first_at == "now" else time_option(first_at, settings, "--first-at")
    streams, errors = stream_tables(files, settings, asset)
    for problem in (*errors, *(note for stream in streams for note in stream.notes)):
        say(str(problem))
    if streams:
        send_all(plan.messages(streams, now() if first_at == "now" else first), settings, speed)
    if errors:
        raise SystemExit(1)
