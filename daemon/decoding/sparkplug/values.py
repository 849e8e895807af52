"""What Sparkplug's data types mean for a value."""

from __future__ import annotations

import struct
from typing import Any

from forefault.values.fields import Reason
from forefault.values.numbers import SIGNED_BITS

_ARRAY_CODES = dict(zip(range(22, 32), "bhiqBHIQfd", strict=True))
_BOOLEAN_ARRAY = 32


def may_be_negative(number: int) -> bool:
    """Whether the number cannot be read without knowing its type."""
    return number.bit_length() in SIGNED_BITS.values()


def unpacked(packed: bytes, data_type: int, most: int) -> list[Any] | Reason:
    """The elements of an array, which is sent as little-endian bytes."""
    if data_type == _BOOLEAN_ARRAY:
        count = min(int.from_bytes(packed[:4], "little"), 8 * (len(packed) - 4))
        return Reason.TOO_MANY_SENSORS if count > most else [packed[4 + n // 8] >> 7 - n % 8 & 1 for n in range(count)]
    if code := _ARRAY_CODES.get(data_type):
        count = len(packed) // struct.calcsize(f"<{code}")
        return Reason.TOO_MANY_SENSORS if count > most else list(struct.unpack_from(f"<{count}{code}", packed))
    return Reason.TEXT
