"""Typed, validated settings."""

from forefault.settings.root import AssetSettings, Settings, load_settings, reload_settings, settings_from

__all__ = ["AssetSettings", "Settings", "load_settings", "reload_settings", "settings_from"]
