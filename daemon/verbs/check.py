"""forefault check"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import click

from forefault.cli import DURATION, say, with_settings
from forefault.text import printable
from forefault.times import format_duration, now

if TYPE_CHECKING:
    from daemon.discovery.checks import CheckFinding
    from forefault.pipeline.detector import Layout
    from forefault.settings import Settings

_COLOURS = {"ok": "green", "caution": "yellow", "problem": "red"}


@click.command()
@click.option("--for", "duration", type=DURATION, default="10s", show_default=True, help="The longest to listen.")
@click.option("--settings-only", is_flag=True, help="Leave the broker and the models alone.")
@click.option("--notify", "test", is_flag=True, help="Send a test message to each target under notify.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_settings
def check(settings: Settings, duration: int, settings_only: bool, test: bool, as_json: bool) -> None:
    """Validate settings, broker access and models, and look for sensors that a model expects and the stream lacks.

    It exits with 1 if it finds a problem, and with 2 if the settings cannot be read. To test its access, it publishes
    one empty message on forefault/check. It is safe beside a running daemon.
    """
    found = []
    for finding in _findings(settings, duration, settings_only, test):
        found.append(finding)
        if not as_json:
            level = click.style(finding.level.ljust(8), fg=_COLOURS[finding.level])
            click.echo(f"{level} {printable(finding.subject)}: {printable(finding.text)}")
    passed = all(finding.level != "problem" for finding in found)
    if as_json:
        click.echo(json.dumps({"ok": passed, "findings": [finding._asdict() for finding in found]}))
    if not passed:
        raise SystemExit(1)


def _findings(settings: Settings, duration: int, settings_only: bool, test: bool) -> Iterator[CheckFinding]:
    from daemon.decoding.routes import Router
    from daemon.discovery import checks
    from daemon.discovery.listening import StreamTally, Tap
    from daemon.mqtt.connecting import BrokerError, probe

    yield from checks.of_settings(settings)
    yield from checks.of_notifications(settings, test=test)
    if settings_only:
        return
    layouts: dict[str, Layout] = {}
    tally, filters = StreamTally(settings), Router(settings).filters
    yield from checks.of_state_folder(settings)
    yield from checks.of_models(settings, layouts)
    try:
        with closing(Tap(settings)) as tap:
            yield from (checks.CheckFinding("caution", "broker", text) for text in probe(settings))
            yield from checks.of_broker(tap, filters, settings)
            say(f"Listening for up to {format_duration(duration)}.")
            start = now()
            for message in tap.messages(duration, lambda: checks.all_heard(tally, layouts)):
                tally.add(message)
            listened = now() - start
        yield from checks.of_stream(tally, filters, listened)
        yield from checks.of_fit(tally, layouts, listened)
    except BrokerError as error:
        yield checks.CheckFinding("problem", "broker", str(error))
    yield from checks.of_names_in_settings(settings, tally, layouts)
