"""What Sparkplug's data types mean for a value."""

from __future__ import annotations

import struct
from typing import Any

from forefault.values.fields import Reason

DATA_TYPES: dict[Any, int] = {"Int8": 1, "Int16": 2, "Int32": 3, "Int64": 4, "DateTime": 13}
_SIGNED_BITS: dict[Any, int] = {1: 8, 2: 16, 3: 32, 4: 64}
_DATE_TIME = 13
_ARRAY_CODES = dict(zip(range(22, 32), "bhiqBHIQfd", strict=True))
_BOOLEAN_ARRAY = 32
_HOUSEKEEPING = ("bdSeq", "Node Control/", "Device Control/", "Node Info/", "Device Info/", "Properties/")


def is_housekeeping(name: str) -> bool:
    return name.startswith(_HOUSEKEEPING)


def signed(number: int, data_type: Any) -> int | Reason:
    """Integers travel unsigned, and senders differ in how far they extend the sign: Int16 -87 may be 65449."""
    if bits := _SIGNED_BITS.get(data_type):
        half = 1 << bits - 1
        return (number + half) % (2 * half) - half
    return Reason.TEXT if data_type == _DATE_TIME else number


def may_be_negative(number: int) -> bool:
    """Whether the number cannot be read without knowing its type."""
    return number.bit_length() in _SIGNED_BITS.values()


def unpacked(packed: bytes, data_type: int, most: int) -> list[Any] | Reason:
    """The elements of an array, which is sent as little-endian bytes."""
    if data_type == _BOOLEAN_ARRAY:
        count = min(int.from_bytes(packed[:4], "little"), 8 * (len(packed) - 4))
        return Reason.TOO_MANY_SENSORS if count > most else [packed[4 + n // 8] >> 7 - n % 8 & 1 for n in range(count)]
    if code := _ARRAY_CODES.get(data_type):
        count = len(packed) // struct.calcsize(f"<{code}")
        return Reason.TOO_MANY_SENSORS if count > most else list(struct.unpack_from(f"<{count}{code}", packed))
    return Reason.TEXT
