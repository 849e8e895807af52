"""What the store writes beside a model's own files."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from forefault.durable import FORMAT
from forefault.times import format_duration, now

if TYPE_CHECKING:
    from forefault.settings import AssetSettings
    from lstm_model.model import Model


TRAINING_SET = "training-set.safetensors"
"""The one file of a version that scoring does not need."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """One version's description and checksums."""

    format: int = FORMAT
    asset: str
    version: str
    created: int
    origin: str  # train, refresh or label
    baseline: str  # The version that its successors are held to. Its own name if it starts a baseline.
    trained: tuple[int, int]  # The first and last time it learned from.
    sensors: tuple[str, ...]
    window: int
    step: int
    files: dict[str, str] = {}  # Name: SHA-256
    labels: dict[int, int] = {}  # The normal labels that it allows for, each with how much time it covered.

    @classmethod
    def of(cls, asset: str, version: str, model: Model, origin: str, baseline: str | None = None) -> Manifest:
        first, last = model.period_trained
        return cls(
            asset=asset,
            version=version,
            created=now(),
            origin=origin,
            baseline=baseline or version,
            trained=(int(first), int(last)),
            sensors=model.layout.names,
            window=int(model.layout.window),
            step=int(model.layout.step),
            labels={allowance.label: allowance.covers for allowance in model.description.allowances},
        )

    def misfit(self, settings: AssetSettings) -> str | None:
        """Why these settings cannot run this version."""
        if (self.window, self.step) == (settings.window, settings.step):
            return None
        trained, wanted = (
            f"a {format_duration(of.window)} window and a {format_duration(of.step)} step" for of in (self, settings)
        )
        advice = "Retrain with forefault refresh or forefault train."
        return f"{self.version} was trained for {trained}, and the settings have {wanted}. {advice}"


class Pointer(msgspec.Struct, frozen=True, kw_only=True):
    """Which of an asset's versions is current."""

    format: int = FORMAT
    asset: str
    current: str | None = None
    changed: int = 0
    earlier: tuple[str, ...] = ()  # The versions that were current before, which rollbacks walk from the end.
    held: bool = False  # Set by a rollback: no refresh moves this pointer until a person does.
    issued: int = 0  # The highest version number given out, so that no name is used twice.


class InUse(msgspec.Struct, frozen=True, kw_only=True):
    """The versions that the daemon runs, or would need in order to recover."""

    format: int = FORMAT
    versions: dict[str, list[str]]
