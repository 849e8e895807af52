"""History's Parquet files. The daemon pays for importing pyarrow's Parquet support only when it first writes one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from forefault import arrays, durable
from forefault.history.records import AlertPeriod, Columns, DamagedFile
from forefault.readings import BAD

_TIME = pa.timestamp("ms", "UTC")


class About(msgspec.Struct, frozen=True):
    """Kept in each file's metadata."""

    format: int
    asset: str
    units: dict[str, str] = {}


def write_readings(path: Path, asset: str, columns: Columns, units: Mapping[str, str]) -> None:
    table = {
        "asset": _coded(np.zeros(len(columns), np.int32), [asset]),
        "sensor": _coded(columns.codes, columns.sensors),
        "time": arrays.from_numpy(columns.times).view(_TIME),
        "value": arrays.from_numpy(columns.values, np.isfinite(columns.values)),
    }
    _write(path, table, About(durable.FORMAT, asset, dict(units)))


def read_readings(path: Path) -> Columns:
    table = _read(path, ["sensor", "time", "value"])
    sensors = table["sensor"]
    return Columns(
        tuple(sensors.dictionary.to_pylist()),
        arrays.to_numpy(sensors.indices),
        arrays.to_numpy(table["time"]),
        arrays.to_numpy(table["value"], BAD),
    )


def write_alerts(path: Path, asset: str, periods: Sequence[AlertPeriod]) -> None:
    blamed = np.cumsum([0, *(len(period.sensors) for period in periods)], dtype=np.int32)
    table = {
        **{
            name: arrays.from_texts([getattr(period, name) for period in periods])
            for name in ("asset", "id", "kind", "model")
        },
        **{name: _times([getattr(period, name) for period in periods]) for name in ("start", "end")},
        "sensors": pa.ListArray.from_arrays(
            arrays.from_numpy(blamed), arrays.from_texts([name for period in periods for name in period.sensors])
        ),
    }
    _write(path, table, About(durable.FORMAT, asset))


def read_alerts(path: Path) -> list[AlertPeriod]:
    table = _read(path, list(AlertPeriod.__struct_fields__))
    fields = [(array.view(pa.int64()) if array.type == _TIME else array).to_pylist() for array in table.values()]
    return msgspec.convert([dict(zip(table, row, strict=True)) for row in zip(*fields, strict=True)], list[AlertPeriod])


def about(path: Path) -> About:
    with _open(path) as file:
        return _about(path, file)


def _write(path: Path, columns: dict[str, pa.Array], about: About) -> None:
    table = pa.Table.from_arrays(list(columns.values()), list(columns), metadata={"forefault": durable.as_json(about)})
    content = pa.BufferOutputStream()
    pq.write_table(
        table,
        content,
        compression="zstd",
        use_dictionary=["asset", "sensor", "value"],
        dictionary_pagesize_limit=1 << 17,
        column_encoding={"time": "DELTA_BINARY_PACKED"},
        write_statistics=["time"],
        write_page_checksum=True,
    )
    durable.replace_file(path, memoryview(content.getvalue()))


def _open(path: Path) -> pq.ParquetFile:
    content = path.read_bytes()  # Apart from parsing, so that a failing disk is not taken for a damaged file.
    try:
        return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DamagedFile(path, error) from None


def _about(path: Path, file: pq.ParquetFile) -> About:
    try:
        found = msgspec.json.decode((file.metadata.metadata or {}).get(b"forefault", b""), type=About)
    except (msgspec.DecodeError, UnicodeError):
        raise DamagedFile(path, "Forefault did not write it") from None
    durable.require_format(path, found.format)
    return found


def _read(path: Path, names: list[str]) -> dict[str, pa.Array]:
    with _open(path) as file:
        _about(path, file)
        try:
            table = file.read(names, use_threads=False).combine_chunks()
            return {name: table[name].chunk(0) for name in names}
        except (pa.ArrowException, OSError, LookupError) as error:
            raise DamagedFile(path, error) from None


def _times(times: Sequence[int | None]) -> pa.Array:
    known = np.array([time is not None for time in times], bool)
    return arrays.from_numpy(np.array([time or 0 for time in times], np.int64), known).view(_TIME)


def _coded(codes: NDArray[np.int32], names: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(arrays.from_numpy(codes), arrays.from_texts(names), safe=False)
