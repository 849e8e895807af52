"""Three simulated pumps that publish in real time, for ever: `python -m daemon.demo.plant`."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from daemon.mqtt.connecting import BrokerError
from daemon.replay import messages_of, publishing
from forefault.cli import say, with_settings
from forefault.errors import ForefaultError
from forefault.readings import Readings
from forefault.settings import Settings
from forefault.simulation import BearingFailure, pump, write_csv
from forefault.times import HOUR, MINUTE, SECOND, WEEK, Period, now

PUMPS = ("pump-1", "pump-2", "pump-3")
FAILING = "pump-3"
EVERY = 10 * SECOND
CYCLE = 8 * HOUR
_BACKFILL = HOUR  # Sent at once at the start, so that the daemon has a full window.
_RETRY = 5  # seconds


def plant(
    start: int, duration: int, every: int, bearing: BearingFailure | None = None, stops: Sequence[Period] = ()
) -> dict[str, Readings]:
    """Each pump's readings. `bearing` and `stops` are those of the failing one."""
    own: dict[str, Any] = {"bearing": bearing, "stops": stops}
    return {
        name: pump(duration, every, seed=seed, start=start, **(own if name == FAILING else {}))
        for seed, name in enumerate(PUMPS, 1)
    }


def write_history(folder: Path, end: int, duration: int, every: int) -> list[Path]:
    """Healthy readings up to `end`, one CSV file a pump. Their stops make a restart after a repair normal."""
    cycles = map(recurring_failure, range(end - duration, end - CYCLE, CYCLE))
    healthy = plant(end - duration, duration, every, stops=[(cycle.failure, cycle.repaired) for cycle in cycles])
    return [write_csv(readings, folder / f"{name}.csv") for name, readings in healthy.items()]


def recurring_failure(moment: int) -> BearingFailure:
    """The failure of the cycle that holds `moment`. Cycles follow the clock, so a restart carries on where it was."""
    start = moment // CYCLE * CYCLE
    return BearingFailure(onset=start + 30 * MINUTE, failure=start + 5 * HOUR, repaired=start + 5 * HOUR + 30 * MINUTE)


def publish_for_ever(settings: Settings) -> None:
    """Like a gateway that stores and forwards, it sends what it missed once the broker is back."""
    due = (now() - _BACKFILL) // EVERY * EVERY
    while True:
        try:
            with publishing(settings) as publisher:
                say(f"Publishing {', '.join(PUMPS)} to {settings.mqtt.address}.")
                while True:
                    publisher.idle((due - now()) / SECOND)
                    for message in messages_of(plant(due, EVERY, EVERY, recurring_failure(due))):
                        publisher.send(message)
                    publisher.flush()
                    due += EVERY
        except BrokerError as error:
            say(f"{error} Trying again in {_RETRY} s.")
            time.sleep(_RETRY)


@click.command()
@click.option("--history", type=Path, metavar="DIR", help="Write a healthy week to train on into this folder, and end.")
@with_settings
def main(settings: Settings, history: Path | None) -> None:
    """Publish three simulated pumps until stopped. The bearing of pump-3 fails every eight hours."""
    if history:
        for file in write_history(history, (now() - _BACKFILL) // EVERY * EVERY, WEEK, EVERY):
            click.echo(file)
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # As a container's first process it would ignore it.
    publish_for_ever(settings)


if __name__ == "__main__":
    try:
        main()
    except ForefaultError as failure:
        say(str(failure))
        sys.exit(failure.exit_status)
