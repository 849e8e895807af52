"""All settings, and how a group or one asset overrides them."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from forefault.settings.console import ConsoleSettings, NotifySettings
from forefault.settings.model import ModelSettings, TrainingSettings
from forefault.settings.monitoring import AlertSettings, RunningSettings, SensorSettings, StreamSettings
from forefault.settings.refresh import HistorySettings, RefreshSettings
from forefault.settings.section import Positive, SettingsSection
from forefault.settings.service import DaemonSettings, MetricsSettings, MqttSettings
from forefault.settings.sources import DEFAULT_SOURCES, LimitSettings, SourceSettings, TagSettings, require_known_zone
from forefault.settings.tables import TableSettings
from forefault.settings.validation import Tree, convert, merge
from forefault.times import MINUTE, Duration

_PLAIN_SENSOR = SensorSettings()


class AssetSettings(SettingsSection, frozen=True):
    """The settings that may differ from one asset to the next."""

    window: Duration = Duration(30 * MINUTE)
    step: Duration = Duration(5 * MINUTE)
    threshold: Positive = 3.0
    timezone: str | None = None
    sensors: dict[str, SensorSettings] = msgspec.field(default_factory=dict)
    running: RunningSettings | None = None
    alerts: AlertSettings = AlertSettings()
    stream: StreamSettings = StreamSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    refresh: RefreshSettings = RefreshSettings()

    def __post_init__(self) -> None:
        if not 0 < self.step <= self.window:
            raise ValueError("step must be above zero and no longer than window")
        require_known_zone(self.timezone)

    def sensor(self, name: str) -> SensorSettings:
        return self.sensors.get(name, _PLAIN_SENSOR)


class Settings(AssetSettings, frozen=True, dict=True):
    """Everything in a configuration file. Build it with `load_settings` or `settings_from`."""

    state_dir: str | None = None
    mqtt: MqttSettings = MqttSettings()
    metrics: MetricsSettings = MetricsSettings()
    daemon: DaemonSettings = DaemonSettings()
    console: ConsoleSettings = ConsoleSettings()
    notify: dict[str, NotifySettings] = msgspec.field(default_factory=dict)
    sources: tuple[SourceSettings, ...] = DEFAULT_SOURCES
    tags: TagSettings = TagSettings()
    limits: LimitSettings = LimitSettings()
    tables: TableSettings = TableSettings()
    history: HistorySettings = HistorySettings()
    groups: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    assets: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    # Where these settings came from; `settings_from` fills it in.
    origin: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, target in self.notify.items():
            if unknown := [group for group in target.groups if group not in self.groups]:
                raise ValueError(f"notify.{name}.groups: there is no group {unknown[0]} under groups")

    @property
    def state_path(self) -> Path:
        chosen = self.state_dir or os.environ.get("STATE_DIRECTORY")
        return Path(chosen or Path(os.environ.get("XDG_STATE_HOME", "~/.local/state")) / "forefault").expanduser()

    def path(self, written: str) -> Path:
        """A file named in the settings. A relative name starts from the configuration file's folder."""
        return (self.origin.folder if self.origin else Path()) / Path(written).expanduser()

    def groups_of(self, asset: str) -> tuple[str, ...]:
        return tuple(
            name for name, group in self.groups.items() if any(fnmatchcase(asset, glob) for glob in group["match"])
        )

    def for_asset(self, asset: str) -> AssetSettings:
        """The defaults, then each group that matches in the order written, then the asset's own entry."""
        groups = self.groups_of(asset)
        key = (groups, asset if asset in self.assets else None)
        if key not in self._resolved:
            layers = [self.groups[name] for name in groups] + [self.assets.get(asset, {})]
            self._resolved[key] = self.overridden(layers, f"assets.{asset}")
        return self._resolved[key]

    def overridden(self, layers: list[Tree], where: str) -> AssetSettings:
        tree = {key: value for key, value in self.origin.tree.items() if key in ASSET_KEYS} if self.origin else {}
        for layer in layers:
            tree = merge(tree, {key: value for key, value in layer.items() if key != "match"})
        return convert(tree, AssetSettings, where)

    @cached_property
    def _resolved(self) -> dict[tuple[tuple[str, ...], str | None], AssetSettings]:
        return {}


ASSET_KEYS = frozenset(AssetSettings.__struct_fields__)
