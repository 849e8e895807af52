import shutil

import pytest

from tests.support.broker import Broker
from tests.support.pumps import train_pumps


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train_pumps(folder, ["pump-1", "pump-2"])
    return folder


@pytest.fixture
def state(trained, tmp_path):
    """The state folder that the `cli` fixture uses, with models for pump-1 and pump-2."""
    return shutil.copytree(trained, tmp_path / "state")


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as running:
        yield running
