"""A replay from start to end, with word of how far it has come."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable

import click
from rich.console import Console

from daemon.mqtt.connecting import BrokerError
from daemon.replay.messages import Message
from daemon.replay.publisher import ReplayPublisher, publishing
from forefault.cli import say
from forefault.display import counted
from forefault.settings import Settings
from forefault.times import format_time

_REDRAW = 0.2  # seconds


def send_all(messages: Iterable[Message], settings: Settings, speed: float) -> None:
    with publishing(settings) as publisher:
        pace = "as fast as it takes them" if math.isinf(speed) else f"at {speed:g} times real time (see --speed)"
        say(f"Publishing to the broker at {settings.mqtt.address}, {pace}.")
        try:
            _follow(publisher, messages, speed)
        except (BrokerError, KeyboardInterrupt):
            say(f"Stopped after {_so_far(publisher)}. --from carries on from there.")
            raise
    click.echo(f"Published {_so_far(publisher)}.")
    if publisher.unheard:
        say(f"Nothing was subscribed to {publisher.unheard:,} of them. Is `forefault run` connected to this broker?")


def _follow(publisher: ReplayPublisher, messages: Iterable[Message], speed: float) -> None:
    drawn = 0.0
    with Console(stderr=True).status("") as line:
        for _ in publisher.paced(messages, speed):
            if time.monotonic() > drawn + _REDRAW:
                line.update(_so_far(publisher))
                drawn = time.monotonic()


def _so_far(publisher: ReplayPublisher) -> str:
    reached = "" if publisher.reached is None else f", up to {format_time(publisher.reached)}"
    return counted(publisher.taken, "message") + reached
