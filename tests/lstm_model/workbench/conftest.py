import pytest

from forefault.simulation import START, BearingFailure, pump, write_csv
from forefault.times import DAY, HOUR


@pytest.fixture(scope="session")
def normal_file(tmp_path_factory):
    return write_csv(pump(3 * DAY), tmp_path_factory.mktemp("normal") / "pump.csv")


@pytest.fixture(scope="session")
def failing_file(tmp_path_factory):
    """The same pump's next day, which ends in a bearing failure."""
    start = START + 3 * DAY
    readings = pump(DAY, start=start, bearing=BearingFailure(start + 14 * HOUR, start + DAY))
    return write_csv(readings, tmp_path_factory.mktemp("failing") / "pump.csv")


@pytest.fixture
def trained(cli, normal_file):
    """Train the pump briefly, with these settings."""

    def train(*settings):
        cli("train", normal_file, *(f"--set={one}" for one in ("training.epochs=2", *settings)))

    return train
