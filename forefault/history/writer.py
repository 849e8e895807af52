"""The daemon's side of history: cheap to feed, durable on `flush`, and filed as Parquet by a thread of its own."""

from __future__ import annotations

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from forefault import durable
from forefault.errors import ForefaultError
from forefault.history.coverage import Extent, learning_progress
from forefault.history.incoming import Incoming, StoredBatch
from forefault.history.reader import asset_in, with_filed
from forefault.history.records import AlertPeriod, Columns, DamagedFile, Folders, Part, parts_in, period_of
from forefault.readings import Readings
from forefault.settings.assets import HistorySettings
from forefault.times import DAY, HOUR, MINUTE, WEEK, format_duration, format_time, now

if TYPE_CHECKING:
    from forefault.pipeline.messages import Alert

_SECONDS_BETWEEN_CHORES = 60
_SECONDS_TO_CLOSE = 20
_LARGEST_BUFFER = 1 << 18

log = logging.getLogger(__name__)


class _Unflushed:
    """One asset's readings since the last flush, as bytes: an object for each small batch would weigh more."""

    __slots__ = ("blocks", "buffers")

    def __init__(self) -> None:
        self.buffers: dict[tuple[str, ...], tuple[bytearray, bytearray]] = {}
        self.blocks: list[StoredBatch] = []


class HistoryWriter:
    """Use it from one thread. What is added twice, as when the journal replays after a crash, is kept once."""

    def __init__(self, state_path: Path, settings: HistorySettings) -> None:
        self._folders = folders = Folders(state_path)
        self.problem: str | None = None
        self._incoming = Incoming(folders.root, writable=True)
        self._archive = Archive(folders, self._incoming, settings)
        self._extents = self._incoming.extents()
        self._completed: set[str] = set()
        self._unflushed: dict[str, _Unflushed] = {}
        self._alerts: list[AlertPeriod] = []
        self.is_wanted = (
            False  # An alert was raised since the last flush, and whoever looks into it needs its readings.
        )
        self._alerts_lock = threading.Lock()
        self._wake = threading.Event()
        self._close_by: float | None = None
        self._crash: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="history", daemon=True)
        self._thread.start()

    @property
    def size(self) -> int:
        """Bytes on disk."""
        return self._archive.size + sum(path.stat().st_size for path in self._incoming.path.parent.glob("*.db"))

    @property
    def assets(self) -> list[str]:
        return list(self._extents)

    @property
    def damage(self) -> list[str]:
        return self._incoming.damage

    def configure(self, settings: HistorySettings) -> None:
        self._archive.settings = settings
        self._wake.set()

    def add(self, asset: str, readings: Readings) -> None:
        own = self._unflushed.get(asset) or self._unflushed.setdefault(asset, _Unflushed())
        times, values = own.buffers.get(readings.sensors) or own.buffers.setdefault(
            readings.sensors, (bytearray(), bytearray())
        )
        times += readings.times.tobytes()
        values += readings.values.tobytes()
        if len(values) > _LARGEST_BUFFER:
            self._pack(asset, own)

    def add_units(self, asset: str, units: Mapping[str, str]) -> None:
        extent = self._extent(asset)
        if not units.items() <= extent.units.items():
            self._extents[asset] = replace(extent, units={**extent.units, **units})
            self._unflushed.setdefault(asset, _Unflushed())

    def add_alert(self, message: Alert) -> None:
        """Stored at once, without waiting for a flush: the trainer must not promote under an alert that it missed."""
        if period := period_of(message):
            self._alerts.append(period)
            self.is_wanted |= period.end is None
            self._wake.set()

    def end_alerts_other_than(self, asset: str, standing: Container[str]) -> None:
        """Close the periods of alerts that were lost with the daemon's state. They would block every refresh."""
        with suppress(OSError, ForefaultError):  # A damaged file is the trainer's to report.
            self._store_alerts()
            changes, _ = self._incoming.alerts(asset)
            for period in with_filed(self._folders.alerts(asset), changes):
                if period.end is None and period.id not in standing:
                    self._alerts.append(replace(period, end=max(period.start, self._extent(asset).present(now()) or 0)))
                    self._wake.set()

    def recorded(self, asset: str) -> int:
        """How much time the asset's readings have covered so far."""
        if own := self._unflushed.get(asset):
            self._pack(asset, own)
        return self._extent(asset).recorded

    def learning(self, asset: str, needed: int) -> str:
        return learning_progress(self.recorded(asset), needed)

    def flush(self) -> None:
        """All that was added is on disk when this returns. After an OSError it is still here, for the next try."""
        if self._crash:
            raise RuntimeError("The history thread died.") from self._crash
        self._store_alerts()
        self.is_wanted = False
        if not self._unflushed:
            return
        for asset, own in self._unflushed.items():
            self._pack(asset, own)
        blocks = {asset: own.blocks for asset, own in self._unflushed.items() if own.blocks}
        self._incoming.append(blocks, {asset: self._extent(asset) for asset in self._unflushed})
        self._unflushed.clear()
        self._wake.set()

    def close(self) -> None:
        """Flush, and file as much as a prompt stop allows. The next start files the rest."""
        try:
            self.flush()
        finally:
            self._close_by = time.monotonic() + _SECONDS_TO_CLOSE
            self._wake.set()
            self._thread.join()
            self._incoming.close()

    def _pack(self, asset: str, own: _Unflushed) -> None:
        seen = []
        for sensors, (raw_times, raw_values) in own.buffers.items():
            times = np.frombuffer(raw_times, np.int64)
            if len(times):
                own.blocks.append(StoredBatch.pack(sensors, times, np.frombuffer(raw_values).reshape(len(times), -1)))
                seen.append(times)
        own.buffers.clear()
        if seen:
            self._extent(asset).add(np.sort(np.concatenate(seen)))

    def _extent(self, asset: str) -> Extent:
        if asset not in self._completed:
            self._completed.add(asset)
            self._extents[asset] = self._folders.completed(asset, self._extents.get(asset) or Extent())
        return self._extents[asset]

    def _store_alerts(self) -> None:
        with self._alerts_lock:
            if periods := self._alerts[:]:
                self._incoming.append_alerts(periods)
                del self._alerts[: len(periods)]

    def _work(self) -> None:
        closing = False
        while not closing and not self._crash:
            closing = self._close_by is not None
            try:
                self._do_chores(everything=closing)
            except (OSError, ForefaultError) as error:
                self._report(error)
            except Exception as error:
                self._crash = error
                self._report(error)
            if self._close_by is None:
                self._wake.wait(_SECONDS_BETWEEN_CHORES)
                self._wake.clear()

    def _do_chores(self, *, everything: bool) -> None:
        failed = False
        self._store_alerts()
        for chore in self._archive.chores(everything=everything):
            if self._close_by is not None and time.monotonic() > self._close_by:
                return
            try:
                self._store_alerts()
                chore()
            except (OSError, ForefaultError) as error:
                failed = True
                self._report(error)
        if not failed:
            self.problem = None

    def _report(self, error: Exception) -> None:
        self.problem = f"History cannot be filed: {error}"
        log.error("History cannot be filed: %s", error)


# Move incoming history into Parquet files, merge the small ones, and remove the old ones.
#
# Each step writes before it removes, and drops repeats, so that a crash between the two costs nothing.

FULL_FILE = 1_000_000
"""Readings. Bounds the memory that a merge takes."""
LONGEST_WAIT, ALERTS_WAIT = HOUR, MINUTE
MOST_SMALL_FILES = 24


class Archive:
    def __init__(self, folders: Folders, incoming: Incoming, settings: HistorySettings) -> None:
        self.settings = settings
        self._folders = folders
        self._incoming = incoming
        self._sizes: dict[Path, int] = {}
        self._alerts_filed = 0
        self._surveyed: tuple[int, HistorySettings] | None = None
        written = (part.path.stat().st_mtime_ns for folder in folders.of_all_assets() for part in parts_in(folder))
        self._clock = durable.SteadyClock(incoming.clock or min(max(written, default=2**63) // 1_000_000, now()))
        self._clock_stored = 0

    @property
    def size(self) -> int:
        return sum(list(self._sizes.values()))

    def chores(self, *, everything: bool = False) -> Iterator[Callable[[], None]]:
        """What is due, in pieces that may each fail, and between which the caller may stop."""
        # Readers find alerts before they are filed. In a flood of them, filing each would hold up the next.
        if everything or not 0 <= now() - self._alerts_filed < ALERTS_WAIT:
            for asset in self._incoming.assets_with_alerts():
                self._alerts_filed = now()
                yield partial(self._file_alerts, asset)
        if self._surveyed != (today := (now() // DAY, self.settings)):
            self._sizes = {folder: size for folder, size in self._sizes.items() if folder.is_dir()}
            yield from (partial(self._survey, folder) for folder in self._folders.of_all_assets())
            self._surveyed = today
        yield self._keep_to_size
        for asset, stored, count in self._incoming.waiting():
            if everything or count >= FULL_FILE // 2 or not 0 <= now() - stored < LONGEST_WAIT:
                yield from [partial(self._file_readings, asset)] * (2 * count // FULL_FILE + 1)
        yield self._keep_to_size
        yield self._incoming.shrink
        if everything or self._clock.reached - self._clock_stored > HOUR:
            yield self._store_clock

    def _store_clock(self) -> None:
        self._incoming.clock = self._clock_stored = self._clock.reached

    def _file_alerts(self, asset: str) -> None:
        from forefault.history import parquet

        path = self._folders.alerts(asset)
        changes, mark = self._incoming.alerts(asset)
        # A damaged file is not set aside: without its periods, the trainer would learn from their faults.
        periods = with_filed(path, changes)
        parts = parts_in(self._folders.readings(asset))
        oldest = min(parts[0].first, parts[-1].last - self.settings.keep) if parts else None
        kept = [period for period in periods if oldest is None or period.end is None or period.end >= oldest]
        parquet.write_alerts(path, asset, kept or periods)
        self._incoming.forget_alerts(asset, mark)

    def _file_readings(self, asset: str) -> None:
        from forefault.arrays import give_back_memory

        columns, mark = self._incoming.readings(asset, FULL_FILE // 2)
        folder = self._folders.readings(asset)
        parts = parts_in(folder)
        for piece in _pieces(columns, parts):
            first, last = piece.times.min(), piece.times.max()
            self._merge(asset, [part for part in parts if part.first <= last and first <= part.last], piece)
        self._incoming.forget_readings(asset, mark)
        for run in _runs_to_merge(parts_in(folder)):
            self._merge(asset, run)
        self._expire(folder)
        give_back_memory()

    def _merge(self, asset: str, parts: Sequence[Part], *new: Columns) -> None:
        from forefault.history import parquet

        old = []
        for part in parts:
            try:
                old.append(parquet.read_readings(part.path))
            except DamagedFile:
                kept = part.path.rename(part.path.with_name(f".damaged-{part.path.stem}"))
                log.error("%s was damaged, and is kept as %s.", part.path, kept.name, extra={"asset": asset})
        columns = Columns.join([*old, *new]).tidied()
        if not len(columns):
            return
        whole = Part(int(columns.times.min()), int(columns.times.max()), len(columns), self._folders.readings(asset))
        parquet.write_readings(whole.path, asset, columns, self._incoming.extent(asset).units)
        os.utime(whole.path, ns=(0, max(self._clock.reached, now()) * 1_000_000))
        for part in set(parts) - {whole}:
            part.path.unlink(missing_ok=True)

    def _survey(self, folder: Path) -> None:
        for leftover in folder.glob(f"{durable.PARTIAL}*"):
            leftover.unlink()
        self._expire(folder)

    def _expire(self, folder: Path) -> None:
        """Remove the files that newer readings, or running time, show to be older than `keep`. No one clock decides."""
        asset, keep, size = asset_in(folder), self.settings.keep, 0
        extent = self._folders.completed(asset, self._incoming.extent(asset))
        present, steady = min(extent.present(now()) or 0, now()), self._clock.now()
        for part in parts_in(folder):
            status = part.path.stat()
            outdated = present - part.last > keep and extent.recorded_after(part.last, present) > keep
            if outdated or steady - status.st_mtime_ns // 1_000_000 > keep:
                _remove(part, f"it is older than history.keep, {format_duration(keep)}")
            else:
                size += status.st_size
        self._sizes[folder] = size

    def _keep_to_size(self) -> None:
        """The asset that takes most room loses its oldest file, so that a chatty one cannot push out the rest."""
        excess = self.size - min(self.settings.max_gigabytes * 1e9, shutil.disk_usage(self._folders.root).total / 2)
        while excess > 0 and any(self._sizes.values()):
            folder = max(self._sizes, key=self._sizes.__getitem__)
            before = self._sizes[folder]
            for oldest in parts_in(folder)[:1]:
                _remove(oldest, "history is at its size limit, which is history.max_gigabytes or half the disk")
            self._expire(folder)
            excess -= before - self._sizes[folder]


def _remove(part: Part, why: str) -> None:
    part.path.unlink()
    span = f"{format_time(part.first)} to {format_time(part.last)}"
    log.info("Removed %s, with %d readings from %s: %s.", part.path, part.readings, span, why)


def _pieces(columns: Columns, parts: Sequence[Part]) -> Iterator[Columns]:
    """Cut new readings at the edges of weeks and of files, so that a late one rewrites only the file it falls in."""
    if not len(columns):
        return
    first, last = int(columns.times.min()), int(columns.times.max())
    edges = sorted(edge for part in parts for edge in (part.first, part.last + 1) if first < edge <= last)
    if not edges and first // WEEK == last // WEEK:
        yield columns
        return
    places = np.searchsorted(edges, columns.times, side="right") + columns.times // WEEK
    order = np.argsort(places, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(places[order])) + 1):
        yield columns[chosen]


def _runs_to_merge(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """Neighbours that fit one file, once they are many or no more will join them, and any that a crash left twice."""
    for week, of_week in groupby(parts, lambda part: part.first // WEEK):
        runs: list[list[Part]] = []
        for part in of_week:
            if runs and _joins(runs[-1], part):
                runs[-1].append(part)
            else:
                runs.append([part])
        for run in runs:
            growing = run is runs[-1] and week == parts[-1].first // WEEK and len(run) < MOST_SMALL_FILES
            if len(run) > 1 and (not growing or any(one.last >= later.first for one, later in pairwise(run))):
                yield run


def _joins(run: Sequence[Part], part: Part) -> bool:
    return any(one.last >= part.first for one in run) or sum(one.readings for one in (*run, part)) <= FULL_FILE
