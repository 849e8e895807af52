"""The options that `forecast` and `inspect` share, and the subject that they ask for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from forefault.cli import period_option, say, with_period
from forefault.errors import ForefaultError, ModelError, NotEnoughData, SettingsError
from forefault.names import file_name

if TYPE_CHECKING:
    from forefault.settings import Settings
    from forefault.tables import Recording
    from lstm_model.model import Model
    from lstm_model.workbench.subject import Subject

_MOST_NAMED = 10


@dataclass(frozen=True)
class WorkbenchRequest:
    file: Path
    asset: str | None
    version: str | None
    trial: bool
    start: str | None
    end: str | None
    out: Path
    as_json: bool

    def recording(self, settings: Settings) -> Recording:
        from forefault.tables import read_tables
        from lstm_model.workbench.subject import only_recording

        if self.trial and self.version:
            raise SettingsError("--trial trains a new model, and --model names a stored one. Give one of them.")
        period = period_option(self.start, self.end, settings)
        recording = only_recording(*read_tables([self.file], settings, self.asset), str(self.file))
        for note in recording.notes:
            say(note)
        readings = recording.readings.between(*period)
        if not len(readings):
            raise NotEnoughData(f"{self.file}: there are no readings in this period. Check --from and --until.")
        self.out.mkdir(parents=True, exist_ok=True)
        return replace(recording, readings=readings)

    def subject(self, recording: Recording, settings: Settings) -> Subject:
        from lstm_model.workbench.subject import Subject

        model = _trial_model(recording, settings) if self.trial else self._stored_model(recording.asset, settings)
        return Subject(recording.asset, model, recording.readings, settings.for_asset(recording.asset))

    def output(self, recording: Recording, ending: str) -> Path:
        """Named after the file, and after the asset too where that differs, since one file may hold many."""
        from lstm_model.backtest.inputs import stems_of

        (stem,) = stems_of([self.file.resolve()])
        return self.out / f"{file_name(stem if recording.asset in stem else f'{stem}.{recording.asset}')}.{ending}"

    def _stored_model(self, asset: str, settings: Settings) -> Model:
        from lstm_model.versions import ModelStore

        store = ModelStore(settings.state_path)
        if not store.versions(asset):
            known = ", ".join(store.assets()[:_MOST_NAMED])
            pick = f" Name one of those that have with --asset ({known}), or" if known else " Run forefault train, or"
            raise ModelError(f"{asset} has no model in {store.root}.{pick} add --trial to train one on this file.")
        return store.load(asset, self.version)


def with_request(verb: Callable[..., None]) -> Callable[..., None]:
    """Give a verb the file and the choice of model. It receives them as its argument `request`."""

    @click.argument("file", type=Path)
    @click.option("--asset", metavar="NAME", help="The asset that the file belongs to, or the one to pick from it.")
    @click.option("--model", "version", metavar="VERSION", help="A stored version.  [default: the current one]")
    @click.option("--trial", is_flag=True, help="Train a model on the file's first 80%, without storing it.")
    @with_period
    @click.option("--out", type=Path, default=".", metavar="DIR", help="Folder for the results.  [default: this one]")
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @functools.wraps(verb)
    def run(*arguments: Any, **options: Any) -> None:
        request = WorkbenchRequest(**{name: options.pop(name) for name in WorkbenchRequest.__dataclass_fields__})
        verb(*arguments, request=request, **options)

    return run


def _trial_model(recording: Recording, settings: Settings) -> Model:
    from forefault.jobs import spread
    from lstm_model.training.train import train_job
    from lstm_model.workbench.subject import split_time

    own = settings.for_asset(recording.asset)
    readings = recording.readings.between(None, split_time(recording.readings))
    ((_, model),) = spread(train_job, {recording.asset: (readings, own, recording.units)}, label="Training")
    if isinstance(model, NotEnoughData):
        raise NotEnoughData(f"{recording.asset}: {model} A trial model gets only the first 80% of the file.")
    if isinstance(model, ForefaultError):
        raise model
    model.version = "trial"
    return model
