"""A short way for the commonest messages: a bare number, or a flat object that differs from the last only in numbers.

A shortcut is taken from a message that the general way has just read, and gives what that way would.
"""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import msgspec

from daemon.decoding.placing import Placer
from daemon.decoding.registry import DISCARD
from daemon.decoding.routes import Route
from forefault.values.fields import Fields, Reason, Rejection
from forefault.values.roles import LARGEST_NUMBERED, Roles, is_one_value, roles_of, time_of
from forefault.values.times import year_of

_LARGEST_PAYLOAD = 1 << 15
_BARE = msgspec.json.Decoder(float).decode
_FLAT = msgspec.json.Decoder(dict[str, int | float | bool | str]).decode
_ISO_MONTH = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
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
        self._placer, self._known, self._revision = placer, 0, 0
        self._misses: Counter[str] = Counter()

    def learn(self, route: Route, payload: bytes, fields: Fields, slots: list[int]) -> None:
        """Call it for each message that went the general way."""
        topic, placer = route.topic, self._placer
        if self._revision != placer.revision:
            self._revision = placer.revision
            self.by_topic.clear()
            return
        if not fields.settled:
            self.by_topic.pop(topic, None)
            return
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
            return _flat_shortcut(route, _FLAT(payload), fields, slots)
        _BARE(payload)
    except (
        ValueError,
        TypeError,
        KeyError,
        NotImplementedError,
    ):  # Not flat, or with a key or number that msgspec cannot fix.
        return None
    return Shortcut(_BARE, array("q", slots), 1, bare=True)


def _flat_shortcut(route: Route, document: dict[str, Any], fields: Fields, slots: list[int]) -> Shortcut | None:
    roles = roles_of(document, route.source.options.labels)
    stamp, times = time_of(document, roles)
    time = next((key for key in times if document[key] is stamp), None)
    if (times and (not time or route.source.settings.time == "arrival")) or roles.dated:
        return None
    single = len(fields.names) == 1 and is_one_value(document, roles)
    keys = [roles.value or ""] if single else fields.names
    if any(slot != DISCARD and type(document[key]) is str for key, slot in zip(keys, slots, strict=True)):
        return None  # What a word stands for depends on each message.
    numbers = {key: slot for key, slot in zip(keys, slots, strict=True) if type(document[key]) is not str}
    # The values come first, and the time last.
    kinds = {key: _kind(key, document[key], roles, fields, single) for key in (*numbers, *document) if key != time}
    if roles.doubtful_times or len(roles.times) > 1:
        kinds |= {key: _like_time(document[key]) for key in sorted(roles.times, key=lambda key: key == time)}
        if any(type(document[key]) is str and key in fields.names for key in roles.times):
            return None
    elif time:
        kinds[time] = int | float | str
    rejections = tuple(Rejection(route.topic, reason, *note) for reason, note in fields.notes.items())
    decode = _decoder(tuple(kinds.items()))
    return Shortcut(decode, array("q", numbers.values()), len(numbers), False, bool(time), route.zone, rejections)


def _kind(key: str, value: Any, roles: Roles, fields: Fields, single: bool) -> Any:
    """What a key must hold. One that bears on how the others are read must stay the same."""
    if key in fields.deciding or (
        type(value) is str and (key == roles.value or not single) and (key in roles.data or key in fields.names)
    ):
        is_large = type(value) is int and value > LARGEST_NUMBERED and (key, False, True) in roles.marks
        return Annotated[int, msgspec.Meta(gt=LARGEST_NUMBERED)] if is_large and not single else Literal[value]
    return str if type(value) is str else _NUMBER


def _like_time(value: Any) -> Any:
    """Where it depends on their values which keys are times, each must stay in its month, or stay no time."""
    if type(value) is str:
        return (
            Annotated[str, msgspec.Meta(pattern=rf"^{value[:8]}\d\d[T ]\d\d:\d\d")]
            if _ISO_MONTH.match(value)
            else Literal[value]
        )
    if year_of(value) is None:
        return Annotated[float, msgspec.Meta(lt=6e8)] | bool
    step = 10 ** (len(str(int(value))) - 4)  # Twelve days.
    return Annotated[type(value), msgspec.Meta(ge=int(value) // step * step, lt=(int(value) // step + 1) * step)]


@lru_cache(1024)
def _decoder(kinds: tuple[tuple[str, Any], ...]) -> Callable[[bytes], Any]:
    members = [(f"field{number}", kind) for number, (_, kind) in enumerate(kinds)]
    keys = {f"field{number}": key for number, (key, _) in enumerate(kinds)}
    return msgspec.json.Decoder(
        msgspec.defstruct("Flat", members, rename=keys, forbid_unknown_fields=True, gc=False)
    ).decode
