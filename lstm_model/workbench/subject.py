"""What the workbench looks at: one asset's readings beside one model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from forefault.errors import ForefaultError, NotEnoughData, SettingsError
from forefault.pipeline.resampling import Rows, rows_of
from forefault.readings import Readings, Times
from forefault.settings import AssetSettings
from forefault.times import Duration, format_duration
from lstm_model.workbench.accuracy import Hindcast, window_ends

if TYPE_CHECKING:
    from forefault.tables import Recording
    from lstm_model.model import Model

TRAINING_SHARE = 0.8
_FEWEST_UNSEEN = 10
_MOST_NAMED = 10


def split_time(readings: Readings) -> int:
    """Trial models train on the readings before this time, and are judged on the rest."""
    if not len(readings):
        raise NotEnoughData("There are no readings in this period.")
    return int(readings.times[int(TRAINING_SHARE * len(readings))])


def only_recording(recordings: Sequence[Recording], errors: Sequence[ForefaultError], where: str) -> Recording:
    if errors:
        raise errors[0]
    if len(recordings) != 1:
        names = ", ".join(recording.asset for recording in recordings[:_MOST_NAMED])
        raise SettingsError(f"{where} holds {len(recordings)} assets ({names}). Name the one to use, as with --asset.")
    return recordings[0]


@dataclass
class Subject:
    asset: str
    model: Model
    readings: Readings
    settings: AssetSettings

    def __post_init__(self) -> None:
        layout, names = self.model.layout, self.model.layout.names
        # The model's own window and step, so that looking at it needs no record of how it was trained.
        self.settings = replace(self.settings, window=Duration(layout.window), step=Duration(layout.step))
        if not set(names) & set(self.readings.sensors):
            raise ForefaultError(
                f"{self.asset}: the model knows {', '.join(names)}, and this data has none of them. "
                "Check the asset's name, or map the columns with tags.rules."
            )
        if not len(self.ends):
            raise NotEnoughData(
                f"{self.asset}: this data has no usable stretch as long as the model's window, "
                f"{format_duration(self.settings.window)}. Give a longer recording of the asset running."
            )

    def unit(self, sensor: str) -> str | None:
        return self.settings.sensor(sensor).unit or self.model.units.get(sensor)

    @cached_property
    def rows(self) -> Rows:
        return rows_of(self.readings, self.model.layout, self.settings)

    @cached_property
    def ends(self) -> Times:
        """The numbers of the rows that end a usable window."""
        return window_ends(self.rows.values, self.model.layout.window_rows)

    @cached_property
    def _unseen_ends(self) -> Times:
        first, last = self.model.period_trained
        times, reach = self.rows.times[self.ends], len(self.model.spread) * self.model.layout.period
        return self.ends[(times >= last) | (times + reach < first)]

    @property
    def in_sample(self) -> bool:
        """Whether accuracy has to be measured on what the model trained on, for lack of anything else."""
        return len(self._unseen_ends) < min(_FEWEST_UNSEEN + len(self.model.spread), len(self.ends))

    @cached_property
    def hindcast(self) -> Hindcast:
        origins = self.ends if self.in_sample else self._unseen_ends
        return Hindcast(self.model, self.rows, origins)

    @cached_property
    def newest(self) -> Hindcast:
        """The one forecast from the last usable window."""
        return Hindcast(self.model, self.rows, self.ends[-1:])

    @property
    def cautions(self) -> list[str]:
        cautions = []
        if self.in_sample:
            cautions.append(
                "The model trained on this period, so its errors here are flattering. "
                "Use a later recording, or add --trial."
            )
        if absent := [name for name in self.model.layout.names if name not in self.readings.sensors]:
            cautions.append(f"The model also expects {', '.join(absent)}, which this data lacks.")
        return cautions
