"""forefault ack, shelve, unshelve and retire"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from daemon.verbs.alerts import KINDS
from forefault.cli import DURATION, time_option, with_settings
from forefault.errors import SettingsError
from forefault.times import now

if TYPE_CHECKING:
    from forefault.settings import Settings

_BY = click.option("--by", metavar="NAME", help="Who acts, where several share an account. The account is logged too.")
_NOTE = click.option("--note", "--reason", "reason", metavar="TEXT", help="A remark for the log.")


def _on_alerts(verb: Callable[..., None]) -> click.Command:
    """Make a command that acts on the alerts which its arguments pick."""
    targets = click.argument("targets", nargs=-1, required=True)
    kind = click.option("--kind", type=KINDS, help="Only the asset's alerts of this kind.")
    about = "TARGETS are assets, patterns such as 'pump-*', or alert ids. The start of an id is enough."
    return click.command(epilog=about)(targets(kind(_BY(verb))))


@_on_alerts
@_NOTE
@with_settings
def ack(settings: Settings, **options: Any) -> None:
    """Acknowledge open alerts: someone has seen them. They stand until the fault has gone."""
    _request(settings, action="ack", time=now(), **options)


@_on_alerts
@click.option("--for", "duration", type=DURATION, help="How long, as in 8h or 3d.")
@click.option("--until", "end", metavar="TIME", help="When the shelf ends, instead of --for.")
@click.option("--reason", required=True, metavar="TEXT", help="Why, for the log.")
@with_settings
def shelve(settings: Settings, duration: int | None, end: str | None, reason: str, **options: Any) -> None:
    """Publish nothing about an alert, or about a whole asset, for a time. Scoring and the log go on."""
    moment, until = now(), time_option(end, settings, "--until")
    if (duration is None) == (until is None):
        raise SettingsError("A shelf needs one end. Give --for, as in --for 8h, or --until.")
    duration = duration or (until or 0) - moment
    if duration <= 0:
        raise SettingsError("The shelf must end in the future.")
    if not reason.strip():
        raise SettingsError("--reason: say why, for whoever reads the log.")
    _request(settings, action="shelve", time=moment, duration=int(duration), reason=reason, **options)


@_on_alerts
@_NOTE
@with_settings
def unshelve(settings: Settings, **options: Any) -> None:
    """End a shelf early."""
    _request(settings, action="unshelve", time=now(), **options)


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="ASSETS...")
@_NOTE
@_BY
@with_settings
def retire(settings: Settings, **options: Any) -> None:
    """Stop watching assets that have gone, or moved to another daemon.

    Their alerts are cleared, and their state, metrics and retained messages removed. Models and history stay. An asset
    that sends again comes back.
    """
    _request(settings, action="retire", time=now(), **options)


def _request(settings: Settings, targets: tuple[str, ...], by: str | None, **fields: Any) -> None:
    from daemon.operator.acting import act, who
    from daemon.store.requests import Request

    act(settings.state_path, targets, Request(asset="", by=who(by), **fields))
