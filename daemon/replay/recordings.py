"""Recordings as messages that the daemon reads back as the same readings."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from daemon.decoding import Decoder
from daemon.replay.messages import DEFAULT_TOPIC, Message, messages_of
from forefault.errors import ForefaultError, SettingsError
from forefault.readings import Readings
from forefault.settings import Settings
from forefault.tags import TagMap

if TYPE_CHECKING:
    from forefault.tables import Stream


@dataclass(frozen=True)
class ReplayPlan:
    """The readings from `start` up to `end`, on `topic` or else the default one."""

    settings: Settings
    topic: str | None = None
    start: int | None = None
    end: int | None = None

    def messages(self, streams: Sequence[Stream], first_at: int | None = None) -> Iterator[Message]:
        """All the assets in time order, moved in time so that the first reading is at `first_at` if that is given."""
        self._check_topic(len(streams))
        sources = {stream.asset: found for stream in streams if (found := self._begin(stream))}
        if not sources:
            raise ForefaultError("There are no readings to replay in this period.")
        shift = 0 if first_at is None else first_at - min(int(first.times[0]) for first, _ in sources.values())
        tags, decoder = TagMap(self.settings), Decoder(self.settings)
        if self.topic is None:
            for asset, (first, _) in sources.items():
                _check_read_back(asset, first, tags, decoder)
        each = [self._of_asset(asset, chain([first], rest), shift, tags) for asset, (first, rest) in sources.items()]
        return heapq.merge(*each, key=itemgetter(0))

    def _check_topic(self, assets: int) -> None:
        if self.topic is None:
            return
        if not self.topic or set("+#{}") & set(self.topic.replace("{asset}", "")):
            raise SettingsError("--topic: give a topic without wildcards. Only {asset} is filled in.")
        if assets > 1 and "{asset}" not in self.topic:
            raise SettingsError("--topic: the files hold several assets, so the topic needs {asset}.")

    def _begin(self, stream: Stream) -> tuple[Readings, Iterator[Readings]] | None:
        """The first chunk in the period, and the rest."""
        chunks = filter(len, (chunk.between(self.start, self.end) for chunk in stream.chunks()))
        return (first, chunks) if (first := next(chunks, None)) else None

    def _of_asset(self, asset: str, chunks: Iterable[Readings], shift: int, tags: TagMap) -> Iterator[Message]:
        for chunk in chunks:
            moved = Readings(chunk.sensors, chunk.times + shift, chunk.values)
            yield from messages_of({asset: _unscaled(asset, moved, tags)}, self.topic or DEFAULT_TOPIC)


def _unscaled(asset: str, readings: Readings, tags: TagMap) -> Readings:
    """Reading the file applied the tag rules, and the daemon will apply them again. Undo the scaling in between."""
    rules = [tags.resolve(sensor, asset) for sensor in readings.sensors]
    scale, offset = np.array([(rule.scale or 1, rule.offset) if rule else (1, 0) for rule in rules]).T
    return Readings(readings.sensors, readings.times, (readings.values - offset) / scale)


def _check_read_back(asset: str, readings: Readings, tags: TagMap, decoder: Decoder) -> None:
    """Refuse now what the daemon, with these settings, would drop or take for something else."""
    sample = Readings(readings.sensors, readings.times[:1], np.ones((1, len(readings.sensors))))
    message = next(messages_of({asset: _unscaled(asset, sample, tags)}))
    heard = decoder.decode([(message.topic, message.payload, message.time, False)]).readings.get(asset)
    same = np.isclose((heard or sample[:0]).select(sample.sensors).values, 1)
    if lost := [sensor for column, sensor in enumerate(sample.sensors) if not same[:, column].any()]:
        raise SettingsError(
            f"{asset}: with these settings the daemon would not read {', '.join(lost[:5])} from {message.topic}. "
            f"Add a source with the topic {DEFAULT_TOPIC} and check the tag rules, or choose a topic with --topic."
        )
