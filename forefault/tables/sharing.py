"""Give shared sensors to their members, once all the files have been read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import numpy as np

from forefault.readings import BAD, Readings
from forefault.tables.collection import Collection, Spool
from forefault.tables.formats.notes import listed, quoted
from forefault.tags import Tag
from forefault.values.repeats import Repeats
from forefault.values.sharing import on_lines


@dataclass
class SharedTags:
    """Each is collected by itself, unscaled, under a key that no asset can have."""

    tags: dict[str, tuple[str, str, Tag]] = field(default_factory=dict)  # Sender, name, and where it goes.
    private: set[str] = field(default_factory=set)  # Names that a listed asset has itself.

    def divert(self, sender: str, name: str, tag: Tag) -> Tag:
        if not tag.shares:
            self.private.add(name)
            return tag
        self.tags[key := f"\0{sender}\0{name}"] = (sender, name, tag)
        return replace(tag, asset=key, sensor=name, unit=None, scale=1.0, offset=0.0)

    def reaches(self, key: str, assets: Iterable[str]) -> bool:
        return any(fnmatchcase(asset, share.asset or "") for asset in assets for share in self.tags[key][2].shares)

    def share(self, collections: dict[str, Collection], met: set[str], wanted: str | None, spool: Spool) -> list[str]:
        """Replace the collections of shared tags by columns of their members. `met` is all assets. Returns notes."""
        feeds = {key: collections.pop(key) for key in self.tags if key in collections}
        notes, away = [], []
        for key, feed in feeds.items():
            sender, name, tag = self.tags[key]
            readings = Readings.join(list(feed.chunks(Repeats(), feed.sensors)))
            is_private = tag.sharing == "presumed" and name in self.private
            is_unclaimed = not self.reaches(key, met) and (tag.sharing == "presumed" or sender not in met)
            if (tag.sharing == "member" or is_private or is_unclaimed) and wanted in (
                None,
                home := tag.asset or sender,
            ):
                _add(collections.setdefault(home, Collection(home, spool)), feed, tag, [readings])
            if not (is_private or self.reaches(key, met) or tag.sharing == "member"):
                members = [share.asset or "" for share in tag.shares]
                notes.append(f"{quoted(name)} is shared by {listed(members)}, but no readings of those are here.")
            away += [(feed, tag, readings)] * (not is_private)
        for feed, tag, readings in away:
            for asset, member in collections.items():
                share = next((one for one in tag.shares if fnmatchcase(asset, one.asset or "")), None)
                if share and share.sensor not in member.sensors:  # A member's own sensor comes first.
                    _add(member, feed, share, _on_lines_of(member, readings))
                    if share.sensor not in member.sensors:
                        member.notes.append(
                            f"{asset}: The shared {quoted(share.sensor)} has no readings in its period."
                        )
        return notes


def _on_lines_of(member: Collection, shared: Readings) -> list[Readings]:
    chunks = member.chunks(Repeats(), member.sensors)
    lines = [chunk.times[np.isfinite(chunk.values).any(axis=1)] for chunk in chunks]
    return [Readings(shared.sensors, own, on_lines(shared.times, shared.values[:, 0], own)[:, None]) for own in lines]


def _add(collection: Collection, feed: Collection, tag: Tag, parts: list[Readings]) -> None:
    for part in parts:
        values = np.where(np.isinf(part.values), BAD, part.values * tag.scale + tag.offset)
        collection.add(Readings((tag.sensor,), part.times, values))
    written = next(iter(feed.units.values()), None) if (tag.scale, tag.offset) == (1, 0) else None
    if unit := tag.unit or written:
        collection.units.setdefault(tag.sensor, unit)
    collection.notes += [note for note in feed.notes if note not in collection.notes]
    collection.files += [file for file in feed.files if file not in collection.files]
