"""Where history's files lie, and what their names say."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from forefault.errors import ForefaultError
from forefault.history.coverage import Extent
from forefault.names import file_name

_NAME = re.compile(r"(-?\d+)_(-?\d+)_(\d+)\.parquet")


class DamagedFile(ForefaultError):
    def __init__(self, path: Path, how: object) -> None:
        super().__init__(f"{path} is damaged ({how}). Restore it from a backup, or move it away.")


class Part(NamedTuple):
    """One file of an asset's readings."""

    first: int
    last: int
    readings: int
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / f"{self.first}_{self.last}_{self.readings}.parquet"


class Folders:
    def __init__(self, state_path: Path) -> None:
        self.root = state_path / "history"

    def readings(self, asset: str) -> Path:
        return self.root / "readings" / file_name(asset)

    def alerts(self, asset: str) -> Path:
        return self.root / "alerts" / f"{file_name(asset)}.parquet"

    def of_all_assets(self) -> list[Path]:
        return sorted((self.root / "readings").glob("*/"))

    def completed(self, asset: str, extent: Extent) -> Extent:
        """An extent that is from format 1, or was lost, learns its periods from the names of the asset's files."""
        if not extent.periods:
            extent.cover([(part.first, part.last) for part in parts_in(self.readings(asset))])
        return extent


def parts_in(folder: Path) -> list[Part]:
    """Oldest first."""
    try:
        names = [_NAME.fullmatch(path.name) for path in folder.iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(Part(int(name[1]), int(name[2]), int(name[3]), folder) for name in names if name)
