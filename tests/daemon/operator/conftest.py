from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from forefault.simulation import START, pump, with_offset
from tests.support.broker import Broker
from tests.support.daemon import Daemon
from tests.support.plant import EVERY, give_models, send


@pytest.fixture
def watch(tmp_path):
    """Start a real daemon on the `cli` fixture's state folder, and stream these assets through it."""
    with Broker(tmp_path) as broker, broker.subscriber("forefault/#") as heard, ExitStack() as stack:

        def start(assets, *overrides):
            give_models(tmp_path / "state", *assets)
            daemon = stack.enter_context(Daemon(tmp_path / "state", broker.port, "threshold=5", *overrides))
            send(broker, assets)
            for name, readings in assets.items():
                daemon.until_asset(name, last_reading=readings.times[-1])
            return SimpleNamespace(daemon=daemon, broker=broker, heard=heard)

        yield start


@pytest.fixture
def running():
    """A pump's readings for so long, with its bearing far too hot in the given periods from START."""

    def readings(duration, *hot):
        found = pump(duration, EVERY)
        for start, end in hot:
            found = with_offset(found, "bearing_temp", 40, START + start, START + end)
        return found

    return readings
