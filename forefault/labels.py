"""What operators know and the data does not show: which periods were normal or faulty, and when an overhaul was."""

from __future__ import annotations

import getpass
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

import msgspec

from forefault import durable
from forefault.errors import ForefaultError
from forefault.text import file_name
from forefault.times import Period, union, without

FORMAT = 2  # Format 1 lacked the kinds repaired and instrument, and is read as it is.

Kind = Literal["normal", "faulty", "repaired", "instrument", "overhaul"]
FAULTS: tuple[Kind, ...] = ("faulty", "repaired")
"""The machine was at fault, and every later model must find that."""
ABNORMAL: tuple[Kind, ...] = (*FAULTS, "instrument")
"""No model learns from these."""


class Label(msgspec.Struct, frozen=True, kw_only=True):
    number: int = 0
    kind: Kind
    start: int
    end: int  # Equal to `start` for an overhaul.
    alert: str | None = None
    note: str = ""
    by: str = ""
    created: int = 0


class _Stored(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    asset: str
    issued: int = 0
    labels: list[Label] = []


class Labels:
    """One file an asset. Operators write them; the trainer only reads."""

    def __init__(self, state_path: Path) -> None:
        self._root = state_path / "labels"

    def of(self, asset: str) -> list[Label]:
        """In the order they were given."""
        return self._read(asset).labels

    def all(self) -> dict[str, list[Label]]:
        files = (durable.read_json(path, _Stored, newest=FORMAT) for path in self._root.glob("*.json"))
        return {stored.asset: stored.labels for stored in files if stored and stored.labels}

    def assets(self) -> list[str]:
        return sorted(self.all())

    def add(self, asset: str, label: Label) -> Label:
        with durable.locked(self._root):
            stored = self._read(asset)
            stored.issued += 1
            stored.labels.append(msgspec.structs.replace(label, number=stored.issued))
            durable.replace_file(self._path(asset), durable.as_json(stored))
        return stored.labels[-1]

    def remove(self, asset: str, number: int) -> Label:
        with durable.locked(self._root):
            stored = self._read(asset)
            label = next((label for label in stored.labels if label.number == number), None)
            if label is None:
                raise ForefaultError(f"{asset} has no label {number}. forefault label lists them.")
            stored.labels.remove(label)
            durable.replace_file(self._path(asset), durable.as_json(stored))
        return label

    def _read(self, asset: str) -> _Stored:
        stored = durable.read_json(self._path(asset), _Stored, newest=FORMAT) or _Stored(asset=asset)
        return msgspec.structs.replace(stored, format=FORMAT)

    def _path(self, asset: str) -> Path:
        return self._root / f"{file_name(asset)}.json"


def marked(labels: Iterable[Label], kinds: Collection[Kind]) -> list[Period]:
    """The time that is marked as one of these `kinds`. Where labels overlap, the later one counts."""
    periods: list[Period] = []
    for label in labels:
        own = [(label.start, label.end)]
        periods = union(periods + own) if label.kind in kinds else without(periods, own)
    return periods


def last_overhaul(labels: Iterable[Label], until: int) -> Label | None:
    done = (label for label in labels if label.kind == "overhaul" and label.start <= until)
    return max(done, key=lambda label: label.start, default=None)


def operator() -> str:
    """The person at the keyboard, also behind sudo."""
    return os.environ.get("SUDO_USER") or getpass.getuser()
