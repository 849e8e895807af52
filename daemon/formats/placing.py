"""Give each value of a message its slot and its number. What is worked out for a name is kept for the next time."""

from __future__ import annotations

import math
import re
import sys
from dataclasses import replace
from typing import Any

import msgspec

from daemon.formats.outcome import Reason, Refused, Rejection, quoted
from daemon.formats.registry import DISCARD, Origin, Registry, Slots
from daemon.formats.routes import Route
from forefault.readings import BAD, Floats, Times
from forefault.settings.sources import LimitSettings
from forefault.tags import Tag, TagMap
from forefault.values.fields import Fields, Labels

_NUMBERS = frozenset((float, int, bool))
_LARGEST = sys.float_info.max
_NUMBER = re.compile(r"\s*+[-+]?+(?:(?:0|[1-9]\d*+)(?:\.\d*+)?+|\.\d++)(?:[eE][-+]?+\d++)?+\s*+")  # 0012 is an id.
_ADVICE = {
    Reason.UNKNOWN_QUALITY: "has a quality code that means good to some makers and bad to others. Set the source's"
    " quality to opc-ua (0 is good), opc-da (192 is good), siemens, flag (1 is good) or none",
    Reason.TOO_MANY_SENSORS: "has more elements than limits.sensors",
}


class Learned(msgspec.Struct):
    """What earlier messages have shown about later ones. It is part of the decoder's snapshot."""

    def forget(self, asset: str) -> None:
        """Drop what is known of an asset."""

    def forget_names(self) -> None:
        """Drop what rests on the settings that give sensors their names."""


class Table(dict[Any, int]):
    """The slot of each name that has come on one topic with one set of labels."""

    __slots__ = ("format", "labels", "route", "waiting")

    def __init__(self, route: Route, labels: Labels, payload_format: str) -> None:
        self.route = route
        self.labels = labels
        self.format = payload_format
        self.waiting: dict[Any, tuple[Tag, Origin]] = {}  # Names that have not yet had a number.


class Placer:
    def __init__(self, tags: TagMap, registry: Registry, limits: LimitSettings, learned: Learned) -> None:
        self.slots = Slots()
        self.size = 0  # About how many bytes are kept here.
        self.new_units: dict[str, dict[str, str]] = {}
        self._tags = tags
        self._registry = registry
        self._limits = limits
        self._tables: dict[tuple[str, str, Labels], Table] = {}
        self._units: dict[int, Any] = {}
        self._clashes: dict[int, str] = {}

    def place(self, route: Route, fields: Fields) -> tuple[list[int], list[float]]:
        """A slot and a number for each value. Whatever is not a reading gets a note in `fields`."""
        tables = self._tables_of(route, fields)
        names, values = fields.names, fields.values
        try:
            if fields.label_of is None:
                slots: list[Any] = list(map(tables[0].get, names))
            else:
                slots = list(map(dict.get, map(tables.__getitem__, fields.label_of), names))
        except TypeError:  # A list or an object in place of a name.
            slots = [None] * len(names)
        if None in slots or not _all_finite(values):
            values = list(values)
            for at, (slot, value) in enumerate(zip(slots, values, strict=True)):
                if slot is None or type(value) not in _NUMBERS or not abs(value) <= _LARGEST:
                    table = tables[fields.label_of[at] if fields.label_of else 0]
                    slots[at], values[at] = self._one(table, slot, names[at], value, fields)
        if fields.units:
            self._take_units(slots, fields.units)
        if self._clashes and (clashing := self._clashes.keys() & slots):
            fields.note(Reason.NAME_CLASH, self._clashes[min(clashing)])
        return slots, values

    def share(self, slot: Times, message: Times, time: Times, value: Floats) -> tuple[Times, Times, Times, Floats]:
        """A batch's values, with those of shared sensors added to each member's lines."""
        return slot, message, time, value

    def take_rejections(self) -> list[Rejection]:
        """What `share` could not place."""
        return []

    def _tables_of(self, route: Route, fields: Fields) -> list[Table]:
        known, topic, payload_format = self._tables, route.topic, fields.format
        try:
            return [known[topic, payload_format, labels] for labels in fields.labels]
        except (KeyError, TypeError):
            return [self._table(route, labels, payload_format) for labels in fields.labels]

    def _table(self, route: Route, labels: Labels, payload_format: str) -> Table:
        labels = tuple(pair for pair in labels if type(pair[1]) not in (list, dict))
        key = (route.topic, payload_format, labels)
        if key not in self._tables:
            self._tables[key] = Table(route, labels, payload_format)
            self.size += 600 + sum(150 + len(label) + len(str(value)) for label, value in labels)
        return self._tables[key]

    def _one(self, table: Table, slot: int | None, name: Any, value: Any, fields: Fields) -> tuple[int, float]:
        try:
            if slot is None:
                slot = self._slot(table, name, value)
        except Refused as refusal:
            fields.note(refusal.reason, str(refusal))
            return DISCARD, BAD
        if slot == DISCARD:
            return DISCARD, BAD
        number = _number(value, table.waiting[name][0] if slot is None else self.slots.tags[slot])
        if isinstance(number, float):
            return slot or DISCARD, number
        what = quoted(name or table.route.topic)
        fields.note(number, f"{what} {_ADVICE[number]}" if number in _ADVICE else what)
        return slot or DISCARD, BAD

    def _slot(self, table: Table, name: Any, value: Any) -> int | None:
        """The slot for a name that had none. A name becomes a sensor only with its first number."""
        if value is Reason.UNKNOWN_ALIAS:
            raise Refused(value, "an id that the metadata does not name")
        if type(name) not in (str, int) or len(str(name)) > self._limits.name_length:
            raise Refused(Reason.BAD_NAME, f"{quoted(name)} is not a name, or is longer than limits.name_length")
        if name in table:
            return table[name]
        if name not in table.waiting:
            naming = table.route.name(str(name), table.labels, table.format)
            tag = self._tags.resolve(naming.tag, naming.asset)
            self.size += 500 + len(naming.tag) + len(naming.asset) + 100 * len(naming.origin)
            if tag is None:
                table[name] = DISCARD
                return DISCARD
            table.waiting[name] = (tag, naming.origin if tag.asset == naming.asset else {})
        return self._register(table, name, value)

    def _register(self, table: Table, name: Any, value: Any) -> int | None:
        tag, origin = table.waiting[name]
        asset = tag.asset or ""
        # Two origins that would share a sensor may be two machines, so they are kept apart.
        if differences := self._registry.clash(asset, tag.sensor, origin):
            asset += f" ({', '.join(f'{key}={text}' for key, text in differences.items())})"
        if not self._registry.has(asset, tag.sensor) and isinstance(_number(value, tag), Reason):
            return None
        column = self._registry.column(asset, tag.sensor, origin)
        slot = table[name] = self.slots.add(replace(tag, asset=asset), asset, column)
        del table.waiting[name]
        if differences:
            self._clashes[slot] = _explain_clash(tag, asset, next(iter(differences)))
        if tag.unit:
            self.new_units.setdefault(asset, {})[tag.sensor] = tag.unit
        return slot

    def _take_units(self, slots: list[int], units: list[Any]) -> None:
        for slot, unit in dict(zip(slots, units, strict=True)).items():
            if unit != self._units.get(slot) and type(unit) is str and 0 < len(unit) <= self._limits.name_length:
                self._units[slot] = unit
                tag = self.slots.tags[slot]
                if tag.asset and not tag.unit and (tag.scale, tag.offset) == (1, 0):
                    self.new_units.setdefault(tag.asset, {})[tag.sensor] = unit


def _explain_clash(tag: Tag, apart: str, label: str) -> str:
    advice = "Name its levels in the source's topic" if label == "topic" else f'Add asset: "{{{label}}}" to the source'
    return (
        f"{quoted(tag.asset)} has {quoted(tag.sensor)} from elsewhere already, so this one goes to {quoted(apart)}. "
        f'{advice} if these are two machines, sensor: "{{{label}}}.{{sensor}}" if they are two sensors of one machine, '
        'or asset: "{asset}" if they are one sensor'
    )


def _all_finite(values: list[Any]) -> bool:
    try:
        return math.isfinite(sum(values, 0.0))
    except (TypeError, OverflowError):
        return False


def _number(value: Any, tag: Tag) -> float | Reason:
    if type(value) is str:
        if not _NUMBER.fullmatch(value):
            word = tag.word(value)
            return word if word is not None else Reason.TEXT
        value = float(value)
    if type(value) in _NUMBERS and abs(value) <= _LARGEST:
        return float(value)
    return value if type(value) is Reason else Reason.NO_VALUE
