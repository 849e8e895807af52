import argon2
import pytest

from daemon.store.reader import Pulse
from daemon.store.writer import open_store
from forefault.times import now


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def store(state):
    """The store of a daemon that looks alive."""
    with open_store(state) as opened:
        opened.remember("pulse", Pulse(now(), connected=True))
        opened.commit()
        yield opened


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr("daemon.console.accounts._HASHER", argon2.PasswordHasher(1, 64, 1))
    monkeypatch.setattr("daemon.console.acting._PATIENCE", 0)
