import pytest

from forefault.settings import settings_from
from forefault.simulation import UNITS, pump
from forefault.times import DAY
from lstm_model.training.train import train_model
from lstm_model.versions import ModelStore


@pytest.fixture(scope="package")
def model():
    settings = settings_from({"model": {"architecture": "linear"}}).for_asset("pump")
    return train_model(pump(5 * DAY), settings, units=UNITS)


@pytest.fixture
def store(tmp_path, model):
    """The state folder that `cli` uses, with a model of the asset `pump`."""
    store = ModelStore(tmp_path / "state")
    store.save("pump", model)
    return store
