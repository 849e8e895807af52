"""Forefault's models. For notebooks: `read`, `train` and `load`, which work with pandas tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lstm_model.api import AssetModel, load, read, train

__all__ = ["AssetModel", "load", "read", "train"]


def __getattr__(name: str) -> Any:
    # On demand, so that importing any part of this package does not import torch and pandas.
    if name in __all__:
        from lstm_model import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
