"""Plain JSON of any depth. Nested keys are joined by dots, and an object may give its own time and quality."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from daemon.formats.clock import EARLIEST
from daemon.formats.outcome import Reason, Refused, quoted
from daemon.formats.payloads import keys
from daemon.formats.quality import objection, scheme_for
from forefault.values.fields import MOST_LABELS, Fields, Options

_SCALARS = frozenset((float, int, bool, str, type(None)))
_CODES = frozenset((str, int, bool))
_TEXT = frozenset((str, type(None)))


class Roles(NamedTuple):
    """Which of an object's keys is for what."""

    time: str | None
    value: str | None
    name: str | None
    quality: str | None
    error: str | None
    unit: str | None
    labels: tuple[str, ...]
    data: tuple[str, ...]  # The keys that hold values, if the object is a group of them.
    others: tuple[str, ...]  # The keys that have no role, if the object is one value.
    graded: tuple[tuple[str, str], ...]  # Each key that has a quality of its own beside it, with that key.


class Around(NamedTuple):
    """What an object inherits from those around it."""

    time: Any = None
    objection: Reason | None = None
    label: int = 0


def read_nested(document: Any, options: Options) -> Fields:
    fields = Fields("json")
    Flattener(fields, options).add(document, "", Around(), 1)
    return fields


def roles_of(names: Collection[str], labels: tuple[str, ...]) -> Roles:
    written = tuple(names)
    return (_roles if sum(map(len, written)) < 4096 else _roles.__wrapped__)(written, labels)


@lru_cache(1024)
def _roles(names: tuple[str, ...], wanted: tuple[str, ...]) -> Roles:
    plain = {name: keys.plain(name) for name in names}
    written = {key: name for name, key in plain.items()}
    time, value, name, quality, error, unit = (
        next((written[key] for key in role if key in written), None)
        for role in (keys.TIME, keys.VALUE, keys.NAME, keys.QUALITY, keys.ERROR, keys.UNIT)
    )
    labels = tuple(name for name, key in plain.items() if key in keys.ASSET or name in wanted)
    data = tuple(
        name
        for name, key in plain.items()
        if not (name in labels or key in keys.BOOKKEEPING or (key in keys.TIME and key != "t") or "timestamp" in key)
    )
    others = tuple(key for key in data if key not in (time, value, name, quality, error, unit))
    graded = tuple((name, written[own]) for name in data if (own := f"{plain[name]}quality") in written)
    return Roles(time, value, name, quality, error, unit, labels, data, others, graded)


class Flattener:
    """Adds every value under a node to `fields`."""

    def __init__(self, fields: Fields, options: Options) -> None:
        self._fields = fields
        self._options = options

    def add(self, node: Any, path: str, around: Around, depth: int, unit: Any = None) -> None:
        limits = self._options.limits
        if type(node) is not dict and type(node) is not list:
            self._fields.add(path, around.objection or node, around.time, around.label, unit)
        elif depth > limits.nesting:
            raise Refused(Reason.TOO_DEEP, f"nested deeper than limits.nesting, {limits.nesting}")
        elif len(path) > limits.name_length:
            self._fields.note(Reason.BAD_NAME, f"{quoted(path)} is longer than limits.name_length")
        elif type(node) is dict:
            self._fields.check_count(limits)
            self._add_object(node, path, around, depth)
        elif type(node) is list:
            self._fields.check_count(limits)
            self._add_list(node, path, around, depth)

    def _add_list(self, items: list[Any], path: str, around: Around, depth: int) -> None:
        limits = self._options.limits
        if len(items) > (limits.values if items and type(items[0]) is dict else limits.sensors):
            self._fields.note(Reason.TOO_MANY_SENSORS, f"{quoted(path)} has more elements than the limits allow")
            return
        for number, item in enumerate(items):
            step = self._step(item, depth) if type(item) is dict else None
            self.add(item, _joined(path, str(number) if step is None else step), around, depth + 1)

    def _step(self, item: dict[str, Any], depth: int) -> str | None:
        """What an item of a list adds to the path. None if it is known only by its place there."""
        roles = roles_of(item, self._options.labels)
        if roles.name and roles.value:
            return str(item[roles.name]) if type(item[roles.name]) is int else ""
        return "" if depth == 1 or roles.labels or time_key(item, roles) else None

    def _add_object(self, node: dict[str, Any], path: str, around: Around, depth: int) -> None:
        roles = roles_of(node, self._options.labels)
        time, against, label = around
        if time_at := roles.time and time_key(node, roles):
            time = node[time_at]
        if roles.labels:
            label = self._label(node, roles, label)
        single = bool(roles.value or roles.quality) and is_one_value(node, roles)
        if quality_at := roles.quality and self._quality_key(node, roles, single):
            against = against or objection(node[quality_at], scheme_for(keys.plain(quality_at), self._options.quality))
        if single:
            self._add_single(node, roles, path, Around(time, against, label), depth)
            return
        names: Sequence[str] = roles.data
        if quality_at or time_at in ("t", "T"):
            names = [key for key in names if key != time_at and key != quality_at]
        for key in roles.labels:
            if type(node[key]) is dict:  # As in {"device": {"temperature": 41}}.
                names = [*names, key]
        if roles.graded and self._options.quality != "none":
            own = {key: beside for key, beside in roles.graded if type(node[beside]) in _CODES}
            node = node | {key: objection(node[own[key]], self._options.quality) or node[key] for key in own}
            qualities = set(own.values())
            names = [key for key in names if key not in qualities]
        values = list(map(node.__getitem__, names))
        paths = [f"{path}.{key}" for key in names] if path else names
        if against is None and _SCALARS.issuperset(map(type, values)):
            self._fields.extend(paths, values, time, label)
            return
        around = Around(time, against, label)
        for value, inner in zip(values, paths, strict=True):
            self.add(value, inner, around, depth + 1)

    def _add_single(self, node: dict[str, Any], roles: Roles, path: str, around: Around, depth: int) -> None:
        name = node.get(roles.name or "")
        if type(name) is str and name != path.rpartition(".")[2]:  # A number here is a message's id.
            path = _joined(path, name)
        if roles.error and is_error(node[roles.error]):
            around = around._replace(objection=Reason.BAD_QUALITY)
        value = node[roles.value] if roles.value else None
        self.add(value, path, around, depth + 1, node[roles.unit] if roles.unit else None)

    def _quality_key(self, node: dict[str, Any], roles: Roles, single: bool) -> str | None:
        """Among several values, `q` and `status` are sensors like any other, and so is a quality of 97.5."""
        if not roles.quality or single:
            return roles.quality
        named_so = keys.plain(roles.quality) in keys.SURELY_QUALITY and self._options.quality != "none"
        return roles.quality if named_so and type(node[roles.quality]) in _CODES else None

    def _label(self, node: dict[str, Any], roles: Roles, inherited: int) -> int:
        own = tuple([(key, node[key]) for key in roles.labels if type(node[key]) in (str, int)])
        if not own:
            return inherited
        self._fields.labels.append((self._fields.labels[inherited] + own)[-MOST_LABELS:])
        return len(self._fields.labels) - 1


def time_key(node: dict[str, Any], roles: Roles) -> str | None:
    """The key that holds an object's time. A `t` of 21.5 is a temperature."""
    if roles.time in ("t", "T") and not (roles.value and not roles.others):
        stamp = node[roles.time]
        return roles.time if type(stamp) is str or (type(stamp) in (int, float) and stamp * 1000 >= EARLIEST) else None
    return roles.time


def is_error(code: Any) -> bool:
    return bool(code) and code not in ("0", "false", "none", "None", "OK", "ok")


def is_one_value(node: dict[str, Any], roles: Roles) -> bool:
    """Whether an object is one reading with remarks on it, rather than a group of readings."""
    if roles.quality and type(node[roles.quality]) is float and not node[roles.quality].is_integer():
        return False  # As in volts and reactive power, `v` and `q`.
    only_remarks = all(type(node[key]) in _TEXT for key in roles.others)
    if roles.value is None:  # A failed read may leave the value out.
        return only_remarks and not roles.others and keys.plain(roles.quality or "") in keys.SURELY_QUALITY
    named = roles.name is not None and keys.plain(roles.name) not in ("id", "n") and type(node[roles.name]) is str
    return only_remarks or (named and all(type(node[key]) in _SCALARS for key in roles.others))


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path and key else path or key
