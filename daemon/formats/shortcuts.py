"""A short way for the commonest messages: a bare number, or a flat object that differs from the last only in numbers.

A shape is taken from a message that the general way has just read, and gives what that way would.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal
from zoneinfo import ZoneInfo

import msgspec

from daemon.formats.outcome import Reason, Rejection
from daemon.formats.payloads.nested import Roles, is_one_value, roles_of, time_key
from daemon.formats.placing import Placer
from daemon.formats.registry import DISCARD
from daemon.formats.routes import Route
from forefault.values.fields import Fields

_LARGEST_PAYLOAD = 1 << 15
_BARE = msgspec.json.Decoder(float).decode
_FLAT = msgspec.json.Decoder(dict[str, int | float | bool | str]).decode
_NUMBER = float | bool


@dataclass(frozen=True, slots=True)
class Shortcut:
    decode: Callable[[bytes], Any]  # Raises ValueError for a message of another shape.
    slots: array[int]
    size: int  # The first fields, this many, are the values.
    bare: bool = False
    timed: bool = False  # The last field is the time.
    zone: ZoneInfo | None = None
    rejections: tuple[Rejection, ...] = ()  # For the text that every message of this shape holds.


class Shortcuts:
    def __init__(self, placer: Placer) -> None:
        self.by_topic: dict[str, Shortcut] = {}
        self._placer, self._known = placer, 0
        self._misses: Counter[str] = Counter()

    def learn(self, route: Route, payload: bytes, fields: Fields, slots: list[int]) -> None:
        """Call it for each message that went the general way."""
        topic, placer = route.topic, self._placer
        if len(placer.slots.tags) > self._known:  # What was text may be a sensor now.
            self._known = len(placer.slots.tags)
            self.by_topic.pop(topic, None)
            self._misses.pop(topic, None)
        if fields.format not in ("bare", "json") or not slots:
            return
        # Ever more seldom, so that a topic whose keys keep changing does not pay for a new shortcut each time.
        misses = self._misses[topic] = self._misses[topic] + 1
        if (misses & (misses - 1) == 0 or misses % 256 == 0) and (found := _shortcut(route, payload, fields, slots)):
            placer.size += 0 if topic in self.by_topic else 2000 + 10 * len(payload)
            self.by_topic[topic] = found


def _shortcut(route: Route, payload: bytes, fields: Fields, slots: list[int]) -> Shortcut | None:
    if fields.notes.keys() - {Reason.TEXT} or len(payload) > _LARGEST_PAYLOAD:
        return None
    try:
        if fields.format == "json":
            return _flat_shape(route, _FLAT(payload), fields, slots)
        _BARE(payload)
    except (ValueError, TypeError, NotImplementedError):  # Not flat, or with a key or number that msgspec cannot fix.
        return None
    return Shortcut(_BARE, array("q", slots), 1, bare=True)


def _flat_shape(route: Route, document: dict[str, Any], fields: Fields, slots: list[int]) -> Shortcut | None:
    roles = roles_of(document, route.source.options.labels)
    time = time_key(document, roles)
    single = is_one_value(document, roles)
    keys = [roles.value or ""] if single else fields.names
    if time != roles.time or (time and route.source.settings.time == "arrival"):
        return None
    numbers = {key: slot for key, slot in zip(keys, slots, strict=True) if type(document[key]) is not str}
    if roles.quality in numbers or any(
        slot != DISCARD for key, slot in zip(keys, slots, strict=True) if key not in numbers
    ):
        return None  # Whether it is a quality, or what a word stands for, depends on each message.
    kinds: dict[str, Any] = dict.fromkeys(numbers, _NUMBER)
    kinds |= {
        key: _kind(key, value, roles, single) for key, value in document.items() if key not in numbers and key != time
    }
    kinds |= {time: int | float | str} if time else {}
    rejections = tuple(Rejection(route.topic, reason, *note) for reason, note in fields.notes.items())
    decode = _decoder(tuple(kinds.items()))
    return Shortcut(decode, array("q", numbers.values()), len(numbers), False, bool(time), route.zone, rejections)


def _kind(key: str, value: Any, roles: Roles, single: bool) -> Any:
    """What a key that is neither a value nor the time must hold. One that bears on the reading must stay the same."""
    bears = (
        key in (roles.quality, *roles.labels)
        or key in roles.data
        or (single and (key == roles.error or (key == roles.name and type(value) is str)))
    )
    return Literal[value] if bears else str if type(value) is str else _NUMBER


@lru_cache(1024)
def _decoder(kinds: tuple[tuple[str, Any], ...]) -> Callable[[bytes], Any]:
    members = [(f"field{number}", kind) for number, (_, kind) in enumerate(kinds)]
    keys = {f"field{number}": key for number, (key, _) in enumerate(kinds)}
    return msgspec.json.Decoder(
        msgspec.defstruct("Flat", members, rename=keys, forbid_unknown_fields=True, gc=False)
    ).decode
