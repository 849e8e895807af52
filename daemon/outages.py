"""Assets that go silent together have one cause, and so get one alert: the first one's, which lists the rest."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from operator import attrgetter

import msgspec

from daemon.assets import Asset
from forefault.times import SECOND

FEWEST = 3


class Outage(msgspec.Struct):
    assets: list[str]  # The first one speaks.
    heard: dict[str, int]  # When each was last heard. One that has been heard since is in another silence.
    review: int | None = None  # Once it is back: when those that are still silent need an alert of their own.
    grace: int = 0


class Outages(msgspec.Struct):
    """Part of the checkpoint."""

    open: list[Outage] = []

    @property
    def due(self) -> int:
        return min((outage.review for outage in self.open if outage.review is not None), default=sys.maxsize)

    def around(self, asset: Asset, assets: Mapping[str, Asset]) -> list[str]:
        """The outage, if any, of an asset that is about to raise `no_data`."""
        monitor = asset.monitor
        for outage in self.open:
            if asset.name != outage.assets[0] and (monitor.heard or 0) == outage.heard.get(asset.name):
                return outage.assets
        silence = monitor.memory.silence.current
        if silence is None or not monitor.book.is_audible("no_data"):
            return []
        together = [
            other
            for other in assets.values()
            if other is not asset and _are_together(asset, other) and _will_alert(other, silence.length)
        ]
        return self._begin([asset, *sorted(together, key=attrgetter("name"))])

    def end(self, asset: Asset) -> None:
        """Note that an asset is heard again. The others of its outage get a while to follow."""
        for outage in self.open:
            if outage.assets[0] == asset.name and outage.review is None:
                outage.grace = asset.monitor.silence.limit // 3
                outage.review = (asset.monitor.arrived or 0) + outage.grace

    def resume(self, now: int) -> None:
        for outage in self.open:
            outage.review = outage.review and now + outage.grace

    def left_over(self, assets: Mapping[str, Asset], now: int) -> Iterator[tuple[Asset, list[str]]]:
        """Each asset that is still silent after the one whose alert covered it came back, with its new outage."""
        for outage in [outage for outage in self.open if outage.review is not None and outage.review <= now]:
            self.open.remove(outage)
            members = [assets[name] for name in outage.assets if name in assets]
            left = [one for one in members if any(a.covered_by == outage.assets[0] for a in one.monitor.open_alerts)]
            left.sort(key=lambda one: not one.monitor.book.is_audible("no_data"))
            together = self._begin(left)
            yield from ((one, together) for one in left)

    def _begin(self, together: list[Asset]) -> list[str]:
        if len(together) < FEWEST:
            return []
        heard = {asset.name: asset.monitor.heard or 0 for asset in together}
        self.open.append(Outage(list(heard), heard))
        return list(heard)


def _are_together(asset: Asset, other: Asset) -> bool:
    """Whether two assets fell silent within about one reporting interval: a third of the silence limit."""
    return abs((other.monitor.arrived or 0) - (asset.monitor.arrived or 0)) <= max(
        asset.monitor.silence.limit // 3, SECOND
    )


def _will_alert(asset: Asset, patience: int) -> bool:
    """Whether an asset is about to raise `no_data` too. It is not if it already has, or if this is routine."""
    monitor, silence = asset.monitor, asset.monitor.memory.silence
    own = silence.current.length if silence.current else monitor.silence.limit
    unheeded = asset.is_passing and not asset.settings.alerts.no_data_after
    return not (silence.raised or unheeded) and own <= 2 * patience and monitor.book.is_audible("no_data")
