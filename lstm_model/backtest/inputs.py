"""Turn files, or an asset's recorded history, into backtest jobs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from forefault.errors import ForefaultError, ModelError
from forefault.names import file_name
from forefault.pipeline.alerts.wording import listed
from forefault.readings import Readings
from forefault.settings import Settings
from forefault.tables import stream_tables, table_name
from lstm_model.backtest.evaluation import Event
from lstm_model.backtest.job import BacktestJob, BacktestResult, run_job
from lstm_model.versions import ModelStore

if TYPE_CHECKING:
    from forefault.labels import Label


@dataclass(frozen=True)
class BacktestRequest:
    """What the command line asks of every input."""

    settings: Settings
    asset: str | None = None
    version: str | None = None
    period: tuple[int | None, int | None] = (None, None)
    events: Sequence[Event] | None = None
    refresh_every: int | None = None
    dismiss_after: int | None = None
    shared: Sequence[Path] = ()  # Files with sensors that the assets of other files share.

    @property
    def rehearses(self) -> bool:
        return bool(self.refresh_every or self.dismiss_after)


def stems_of(paths: Sequence[Path]) -> dict[str, Path | None]:
    """The name under which each file's results go. None may overwrite another's, on any file system."""
    stems: dict[str, Path | None] = {}
    taken: set[str] = set()
    for path in paths:
        stem = own = table_name(path)
        number = 1
        while stem.casefold() in taken:
            number += 1
            stem = f"{own}-{number}"
        taken.add(stem.casefold())
        stems[stem] = path
    return stems


def run_input(stem: str, path: Path | None, request: BacktestRequest) -> list[BacktestResult | ForefaultError]:
    """Read and backtest one input, piece by piece. Only for a worker that shares the caller's files."""
    results: list[BacktestResult | ForefaultError] = []
    for job in jobs_of(stem, path, request):
        try:
            results.append(job if isinstance(job, ForefaultError) else run_job(job))
        except ForefaultError as error:
            results.append(error)
    return results


def run_loaded(job: BacktestJob | ForefaultError) -> list[BacktestResult | ForefaultError]:
    return [job if isinstance(job, ForefaultError) else run_job(job)]


def loaded_jobs(
    stem: str, path: Path | None, request: BacktestRequest
) -> Iterator[tuple[str, tuple[BacktestJob | ForefaultError]]]:
    """Jobs that carry their readings, for a cluster."""
    try:
        for number, job in enumerate(jobs_of(stem, path, request)):
            if isinstance(job, ForefaultError):
                yield f"{stem} ({number + 1})", (job,)
            else:
                yield job.stem, (dataclasses.replace(job, chunks=list(job.chunks)),)
    except ForefaultError as error:
        yield stem, (error,)


def jobs_of(stem: str, path: Path | None, request: BacktestRequest) -> Iterator[BacktestJob | ForefaultError]:
    """One job for each asset in the file. Without a file, the one job is on recorded history."""
    if path is None:
        yield _on_history(stem, request)
        return
    streams, errors = stream_tables([path], request.settings, request.asset, request.shared)
    yield from errors
    for stream in streams:
        alone = len(streams) == 1
        source = str(path) if alone else f"{path} ({stream.asset})"
        try:
            job = _job(source, stem, stream.asset, stream.chunks(), request)
        except ModelError as error:
            yield ModelError(f"{path}: {error}{_hint(request, stream.asset)}")
            continue
        own_stem = stem if alone else f"{stem}.{file_name(stream.asset)}"
        yield dataclasses.replace(job, stem=own_stem, units=stream.units, notes=stream.notes)


def _on_history(stem: str, request: BacktestRequest) -> BacktestJob:
    from forefault.history import History

    history, asset = History(request.settings.state_path), request.asset or ""
    if asset not in (known := history.assets()):
        others = f"It has recorded {listed(known)}." if known else "It has recorded nothing yet."
        raise ForefaultError(f"The daemon has recorded no history of {asset}. {others} Or name a file to backtest.")
    return _job(f"{asset} (history)", stem, asset, history.chunks(asset, *request.period), request)


def _job(source: str, stem: str, asset: str, chunks: Iterable[Readings], request: BacktestRequest) -> BacktestJob:
    store = ModelStore(request.settings.state_path)
    manifest = store.manifest(asset, request.version)
    events = request.events and [one for one in request.events if one.subject in (None, asset, stem, Path(source).name)]
    return BacktestJob(
        source,
        stem,
        asset,
        (chunk.between(*request.period) for chunk in chunks),
        request.settings.for_asset(asset),
        store.files(manifest, for_training=request.rehearses),
        manifest.version,
        events=events,
        refresh_every=request.refresh_every,
        dismiss_after=request.dismiss_after,
        labels=_labels(request, asset),
    )


def _labels(request: BacktestRequest, asset: str) -> Sequence[Label]:
    if not request.rehearses:
        return ()
    from forefault.labels import Labels

    return Labels(request.settings.state_path).of(asset)


def _hint(request: BacktestRequest, asset: str) -> str:
    trained = ModelStore(request.settings.state_path).assets()
    return f" Or choose one with --asset: {listed(trained)}." if trained and asset not in trained else ""
