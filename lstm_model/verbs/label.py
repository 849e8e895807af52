"""forefault label"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from forefault.cli import period_option, say, with_settings
from forefault.errors import SettingsError
from forefault.names import printable

if TYPE_CHECKING:
    from forefault.labels import Kind
    from forefault.settings import Settings

_KINDS = ("normal", "faulty", "repaired", "instrument", "overhaul")
_EXAMPLES = """\b
Examples:
  forefault label pump-7 normal                  its standing or latest alert
  forefault label pump-7 faulty --alert 3fa9
  forefault label pump-7 faulty --from 2026-11-02 --until 2026-11-05T14:00
  forefault label pump-7 overhaul --at 2026-11-06T09:00
  forefault label pump-7 --remove 2
"""


@click.command(epilog=_EXAMPLES)
@click.argument("asset", required=False)
@click.argument("kind", required=False, type=click.Choice(_KINDS, case_sensitive=False))
@click.option("--alert", metavar="ID", help="The alert to mark. The start of its id is enough.")
@click.option("--from", "--at", "start", metavar="TIME", help="When the period began, or the overhaul ended.")
@click.option("--until", "end", metavar="TIME", help="When the period ended.  [default: now]")
@click.option("--note", "--reason", default="", metavar="TEXT", help="A remark for whoever reads the labels.")
@click.option("--remove", type=int, metavar="NUMBER", help="Take back a label.")
@click.option("--json", "as_json", is_flag=True, help="List the labels as JSON.")
@with_settings
def label(
    settings: Settings,
    asset: str | None,
    kind: Kind | None,
    alert: str | None,
    start: str | None,
    end: str | None,
    note: str,
    remove: int | None,
    as_json: bool,
) -> None:
    """Say what an alert or a period was: normal, faulty, repaired or an instrument's fault. Or mark an overhaul.

    A normal label takes effect at once. Without a kind, list the labels.
    """
    from forefault.labels import Labels
    from lstm_model.refresh import labelling

    labels = Labels(settings.state_path)
    if remove is not None:
        if not asset or kind:
            raise SettingsError("--remove takes an asset and a number, as in forefault label pump-7 --remove 2.")
        click.echo(printable(f"{asset}: removed {labelling.describe(labels.remove(asset, remove), settings)}."))
        _take_effect(settings, asset)
    elif asset and kind:
        period = period_option(start, end, settings)
        new = labelling.draft(settings, asset, kind, alert, *period, note)
        click.echo(printable(f"{asset}: added {labelling.describe(labels.add(asset, new), settings)}."))
        say(labelling.consequence(kind, settings.for_asset(asset)))
        _take_effect(settings, asset)
    elif alert or start or end or note:
        raise SettingsError("Say what it is: forefault label ASSET normal, faulty or overhaul.")
    else:
        click.echo(labelling.listed(settings, asset, as_json=as_json))


def _take_effect(settings: Settings, asset: str) -> None:
    from lstm_model.refresh.labelling import take_effect
    from lstm_model.refresh.listing import outcome_text

    if outcome := take_effect(settings, asset):
        click.echo(outcome_text(asset, outcome))
