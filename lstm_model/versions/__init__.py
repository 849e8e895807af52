"""Immutable, checksummed model versions, and which of them is current. Importable without torch."""

from lstm_model.versions.records import Manifest, Pointer
from lstm_model.versions.store import ModelStore
from lstm_model.versions.watcher import ModelWatcher

__all__ = ["Manifest", "ModelStore", "ModelWatcher", "Pointer"]
