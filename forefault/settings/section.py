"""The base of every group of settings."""

from typing import Annotated

import msgspec

Positive = Annotated[float, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class SettingsSection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Settings under one key. Checks across fields go in `__post_init__`, and raise ValueError."""
