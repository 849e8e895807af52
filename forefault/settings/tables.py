"""Settings for reading files."""

from typing import Annotated, Literal

import msgspec

from forefault.patterns import TagPattern
from forefault.settings.section import Count, SettingsSection

DateOrder = Literal["day-first", "month-first", "year-first"]
TIME_UNITS = ("s", "ms", "us", "ns", "days")


class TableSettings(SettingsSection, frozen=True):
    date_order: DateOrder | None = None
    time_format: str | None = None
    decimal: Literal["point", "comma"] | None = None
    delimiter: Annotated[str, msgspec.Meta(pattern=r"^(tab|[\t -!#-/:-@\[-`{-~])$")] | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: Count | None = None
    time_column: str | None = None
    asset_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    quality_column: str | None = None
    good_quality: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    file_pattern: str | None = None
    max_expansion: Count = 500
    max_values: Count = 100_000_000

    def __post_init__(self) -> None:
        if self.time_format and "%" not in self.time_format and self.time_format not in TIME_UNITS:
            raise ValueError(f"time_format is a pattern such as %d.%m.%Y %H:%M, or one of {', '.join(TIME_UNITS)}")
        if self.file_pattern and not {"asset", "sensor"} & set(TagPattern(self.file_pattern).names):
            raise ValueError("file_pattern needs {asset} or {sensor}, as in {asset}_*")
        try:
            "a".encode(self.encoding or "utf_8")
        except LookupError:
            raise ValueError(f"encoding {self.encoding!r} is unknown. Use a name such as utf-8 or cp1251") from None
