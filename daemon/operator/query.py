"""Pick a part of the alert log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from daemon.operator.listing import Listing
from daemon.operator.log import Life, Performance, lives, performance
from daemon.store.reading import DaemonStatus, LoggedAlert, read_actions, read_alerts, read_notices
from forefault.display import named


@dataclass(frozen=True)
class Query:
    assets: Sequence[str] = ()  # Names or patterns; none means all.
    kind: str | None = None
    since: int | None = None
    until: int | None = None
    only_open: bool = False  # Narrows the lists, and not the figures.

    def listing(self, sheet: str, state_path: Path, status: DaemonStatus, now: int) -> Listing:
        if sheet == "notices":
            return Listing(sheet, list(read_notices(state_path, since=self.since, until=self.until)), None)
        if sheet == "actions":
            actions = list(read_actions(state_path, since=self.since, until=self.until))
            names = named(self.assets, {one.name for one in status.assets} | {one["asset"] for one in actions})
            return Listing(sheet, [action for action in actions if action["asset"] in names], None)
        alerts, changes, figures = self._alerts(state_path, status, now)
        return Listing(sheet, changes if sheet == "events" else alerts, figures)

    def _alerts(
        self, state_path: Path, status: DaemonStatus, now: int
    ) -> tuple[list[Life], list[LoggedAlert], Performance]:
        """The alerts raised in the period, the changes made in it, and its figures."""
        # Read past the period's end, to learn what became of its alerts.
        log = list(read_alerts(state_path, since=self.since))
        # A retired asset is known only to the log.
        names = named(self.assets, {one.name for one in status.assets} | {one.message["asset"] for one in log})
        log = [one for one in log if one.message["asset"] in names and self._of_kind(one.message["kind"])]
        alerts = [life for life in lives(log) if self._in_time(life.raised)]
        changes = [entry for entry in log if self._in_time(entry.time)]
        assets = [
            replace(asset, alerts=tuple(alert for alert in asset.alerts if self._of_kind(alert.kind)))
            for asset in status.assets
            if asset.name in names
        ]
        figures = performance(alerts, replace(status, assets=assets), now, since=self.since, until=self.until)
        if self.only_open:
            standing = {alert.id for asset in assets for alert in asset.alerts}
            alerts = [life for life in alerts if life.id in standing]
            changes = [entry for entry in changes if entry.message["id"] in standing]
        return alerts, changes, figures

    def _of_kind(self, kind: str) -> bool:
        return self.kind in (None, kind)

    def _in_time(self, moment: int) -> bool:
        return self.until is None or moment < self.until
