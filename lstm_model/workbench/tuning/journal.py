"""Finished trials on disk, so that a search goes on where it stopped."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from forefault import durable
from forefault.errors import ForefaultError
from forefault.settings import AssetSettings
from lstm_model.workbench.tuning.trial import Trial, TuningData


class _Stored(msgspec.Struct):
    format: int
    trials: list[Trial]


class Journal:
    def __init__(self, path: Path, *, restart: bool) -> None:
        self._path = path
        stored = None if restart else durable.read_json(path, _Stored)
        self.trials = stored.trials if stored else []

    def add(self, trial: Trial) -> None:
        self.trials = [*(earlier for earlier in self.trials if earlier.choice != trial.choice), trial]
        durable.replace_file(self._path, msgspec.json.encode(_Stored(durable.FORMAT, self.trials)))


@contextmanager
def open_journal(state_path: Path, cases: Sequence[TuningData], *, restart: bool) -> Iterator[Journal]:
    """The journal of these very readings and settings. Results for any others could not be compared."""
    folder = state_path / "tuning" / _fingerprint(cases)
    with ExitStack() as held:
        try:
            held.enter_context(durable.locked(folder, wait=False))
        except BlockingIOError:
            raise ForefaultError("Another forefault tune is searching on the same data. Wait for it to end.") from None
        yield Journal(folder / "trials.json", restart=restart)


def _fingerprint(cases: Sequence[TuningData]) -> str:
    digest = hashlib.sha256(version("forefault").encode())
    for case in cases:
        settings = [getattr(case.settings, key) for key in AssetSettings.__struct_fields__]
        digest.update(msgspec.json.Encoder(enc_hook=int).encode([case.asset, case.readings.sensors, settings]))
        digest.update(np.ascontiguousarray(case.readings.times).data)
        digest.update(np.ascontiguousarray(case.readings.values).data)
    return digest.hexdigest()[:16]
