"""forefault train"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from forefault.cli import period_option, say, time_option, with_period, with_settings
from forefault.errors import ForefaultError, SettingsError
from forefault.jobs import Workers, spread, with_workers

if TYPE_CHECKING:
    from forefault.settings import Settings


@click.command()
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("--asset", metavar="NAME", help="The asset that the files belong to, or the one to pick from them.")
@with_period
@click.option("--exclude", multiple=True, metavar="FROM..UNTIL", help="Leave out this period. Repeatable.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object an asset.")
@with_settings
@with_workers
def train(
    settings: Settings,
    data: tuple[Path, ...],
    asset: str | None,
    start: str | None,
    end: str | None,
    exclude: tuple[str, ...],
    as_json: bool,
    workers: Workers,
) -> None:
    """Learn normal from files or folders, and make each asset's new model the current one.

    Unless a file names its assets, it is one asset, named by its stem. Periods labelled as faults are left out.
    """
    first, last = period_option(start, end, settings)
    if first is not None and last is not None and first >= last:
        raise SettingsError("--from must be before --until.")

    excluded = [_period(text, settings) for text in exclude]

    from forefault.labels import ABNORMAL, Labels, marked
    from forefault.tables import stream_tables
    from lstm_model.training import summary
    from lstm_model.training.train import train_job
    from lstm_model.versions import ModelStore

    streams, errors = stream_tables(data, settings, asset)
    for error in errors:
        say(str(error))
    store, duplicates = ModelStore(settings.state_path), {stream.asset: stream.duplicates for stream in streams}

    def fail(name: str, error: ForefaultError) -> None:
        say(str(error) if str(error).startswith(f"{name}:") else f"{name}: {error}")
        errors.append(error)

    def jobs() -> Iterator[tuple[str, tuple[object, ...]]]:
        for stream in streams:
            try:
                recording = stream.load(thin=True)
                labelled = marked(Labels(settings.state_path).of(stream.asset), ABNORMAL)
            except ForefaultError as error:
                fail(stream.asset, error)
                continue
            for note in recording.notes:
                say(note)
            readings = recording.readings.between(first, last)
            yield stream.asset, (readings, settings.for_asset(stream.asset), recording.units, [*excluded, *labelled])

    for name, model in spread(train_job, jobs(), workers, label="Training", total=len(streams)):
        own = settings.for_asset(name)
        try:
            if isinstance(model, ForefaultError):
                raise model
            model.version = store.save(name, model)
            store.prune(name, own.refresh.keep_versions)
        except ForefaultError as error:
            fail(name, error)
            continue
        click.echo((summary.as_json if as_json else summary.as_text)(name, model, own, duplicates[name]))
        for caution in summary.cautions(model):
            say(f"{name}: {caution}")
    if errors:
        raise SystemExit(1)


def _period(text: str, settings: Settings) -> tuple[int, int]:
    parts = next((text.split(mark) for mark in ("..", "/", ",") if text.count(mark) == 1), ["", ""])
    start, end = (time_option(part.strip() or None, settings, "--exclude") for part in parts)
    if start is None or end is None or start >= end:
        raise SettingsError(f"--exclude: {text!r} is no period. Give a start and a later end: 2026-03-02..2026-03-09.")
    return start, end
