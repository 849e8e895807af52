"""One reader for every JSON format that a `FormatSettings` can describe.

It walks the path to the readings a level at a time, in columns, so a batch costs little more than its parsing.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, compress, repeat
from typing import Any

from forefault.settings.inputs import FormatSettings, Keys
from forefault.values.fields import MOST_LABELS, Fields, Hints, MessageLabels, Options, Reason, Refused
from forefault.values.flattening import Around, Flattener
from forefault.values.keys import plain
from forefault.values.quality import apply_qualities, scheme_for

ItemColumn = list[Any]
_NOTHING: dict[str, Any] = {}
_DEEPEST_WRAPPING = 3


@dataclass(frozen=True, slots=True)
class FormatDescription:
    format: str
    steps: tuple[str, ...]
    roles: dict[str, tuple[str, ...]]
    value: tuple[str, ...]
    labels: tuple[str, ...]
    scheme: str

    @classmethod
    def of(cls, name: str, layout: FormatSettings, scheme: str = "auto", **more: Keys) -> FormatDescription:
        """`more` names keys that change a value's meaning, such as its data type, for the format to look at."""
        roles = more | {role: getattr(layout, role) for role in ("name", "time", "quality", "error", "unit")}
        steps = tuple(layout.items.split(".")) if layout.items else ()
        listed = {role: _several(keys) for role, keys in roles.items() if keys}
        return cls(name, steps, listed, _several(layout.value), _several(layout.labels), scheme)


def _several(keys: Keys) -> tuple[str, ...]:
    return (keys,) if isinstance(keys, str) else keys


class _Level:
    """The objects at one depth of a message."""

    def __init__(self, nodes: ItemColumn) -> None:
        all_objects = set(map(type, nodes)) == {dict}
        self.objects = nodes if all_objects else [node if type(node) is dict else _NOTHING for node in nodes]
        self.keys = set().union(*self.objects)
        self._spellings: dict[str, list[str]] | None = None

    def spellings(self, key: str) -> list[str]:
        if self._spellings is None:
            self._spellings = {}
            for written in sorted(self.keys):
                self._spellings.setdefault(plain(written), []).append(written)
        return self._spellings.get(plain(key), [])[:4]

    def column(self, keys: tuple[str, ...]) -> ItemColumn | None:
        """For each object, what the first of `keys` that it has holds. None if no object has any."""
        found = None
        for column in chain.from_iterable(map(self._columns, keys)):
            found = column if found is None else _filled(found, column)
            if None not in found:
                break
        return found

    def _columns(self, key: str) -> Iterable[ItemColumn]:
        for written in self.spellings(key):
            yield list(map(dict.get, self.objects, repeat(written)))
        outer, dot, inner = key.partition(".")
        if dot and (nodes := self.column((outer,))) and (column := _Level(nodes).column((inner,))):
            yield column


def _filled(column: ItemColumn, otherwise: ItemColumn) -> ItemColumn:
    return [other if own is None else own for own, other in zip(column, otherwise, strict=True)]


class Walk:
    """The nodes reached so far, and for each the name, time and so on that it has or inherits."""

    def __init__(self, document: Any, description: FormatDescription, options: Options, hints: Hints) -> None:
        self.hints = hints
        self._description = description
        self._options = options
        self._label_keys = tuple(dict.fromkeys(description.labels + options.labels))
        self._labels: list[MessageLabels] = [()]
        self.scheme = description.scheme if options.quality == "auto" else options.quality
        self.nodes: ItemColumn = [document]
        self.columns: dict[str, ItemColumn] = {}
        self._open_lists()
        for number, step in enumerate(description.steps):
            level = _Level(self.nodes)
            # The keys of an object that was entered for its readings are their names, even `name` or `tags`.
            if not (number and step == "{name}" and not description.steps[number - 1].endswith("}")):
                self._collect(level, description.roles)
                self._collect_labels(level)
            self._descend(level, step)
        self._unwrap()

    def fields(self) -> Fields:
        columns, values = self.columns, self.nodes
        if "quality" in columns:
            values = apply_qualities(values, columns["quality"], self.scheme)
        if any(columns.get("error", ())):
            values = apply_qualities(values, columns["error"], "error")
        names = columns.get("name") or [None if "name" in self._description.roles else ""] * len(values)
        times = columns.get("time") or [None] * len(values)
        fields = Fields(
            self._description.format, names, values, times, self._labels, columns.get("label"), columns.get("unit")
        )
        return fields if {dict, list}.isdisjoint(map(type, values)) else self._flattened(fields)

    def keep(self, flags: list[bool]) -> None:
        self._spread(list(compress(self.nodes, flags)), list(map(int, flags)))

    def _collect(self, level: _Level, roles: dict[str, tuple[str, ...]]) -> None:
        for role, keys in roles.items():
            if (column := level.column(keys)) is None:
                continue
            inherited = self.columns.get(role)
            self.columns[role] = _filled(column, inherited) if inherited and None in column else column
            if role == "quality":
                self.scheme = scheme_for(next(plain(key) for key in keys if level.column((key,))), self.scheme)

    def _collect_labels(self, level: _Level) -> None:
        found = [_pairs(key, column) for key in self._label_keys if (column := level.column((key,)))]
        if found:
            self._add_labels(found)

    def _add_labels(self, columns: list[list[MessageLabels]]) -> None:
        inherited = [self._labels[index] for index in self.columns.get("label") or [0] * len(self.nodes)]
        for column in columns:
            inherited = list(map(tuple.__add__, inherited, column))
        self._labels = inherited
        self.columns["label"] = list(range(len(inherited)))

    def _descend(self, level: _Level, step: str) -> None:
        if step.startswith("{"):
            self._open_objects(level, step[1:-1])
        elif children := level.column((step.removesuffix("?"),)):
            self.nodes = _filled(children, self.nodes) if step.endswith("?") else children
            self._open_lists()
        elif not step.endswith("?"):
            self._spread([], [0] * len(self.nodes))

    def _open_objects(self, level: _Level, label: str) -> None:
        """Go into every key. The key is the reading's name, or else a label."""
        objects = level.objects
        if stamps := level.keys.intersection(self._description.roles.get("time", ())):
            if "time" not in self.columns:
                self._collect(level, {"time": self._description.roles["time"]})
            objects = [{key: value for key, value in node.items() if key not in stamps} for node in objects]
        keys = list(chain.from_iterable(objects))
        self._spread(list(chain.from_iterable(map(dict.values, objects))), list(map(len, objects)))
        if label == "name":
            self.columns["name"] = keys
        else:
            self._add_labels([_pairs(label, keys)])
            self._open_lists()

    def _open_lists(self) -> None:
        kinds = set(map(type, self.nodes))
        if kinds == {list}:
            self._spread(list(chain.from_iterable(self.nodes)), list(map(len, self.nodes)))
        elif kinds != {dict}:
            lists = [node if type(node) is list else () if node is None else (node,) for node in self.nodes]
            self._spread(list(chain.from_iterable(lists)), list(map(len, lists)))

    def _spread(self, children: ItemColumn, counts: list[int]) -> None:
        if len(children) > (most := self._options.limits.values):
            raise Refused(Reason.TOO_LARGE, f"more items in one message than limits.values, {most}")
        self.nodes = children
        if counts.count(1) < len(counts):
            for role, column in self.columns.items():
                self.columns[role] = list(chain.from_iterable(map(repeat, column, counts)))

    def _unwrap(self) -> None:
        """Take the value out of each item, and out of any objects that wrap it in turn."""
        description = self._description
        listed = description.steps[-1:] != ("{name}",)
        roles = description.roles
        for turn in range(_DEEPEST_WRAPPING):
            if dict not in set(map(type, self.nodes)):
                return
            if not listed:
                roles = {role: keys for role, keys in roles.items() if role != "name"}
            level = _Level(self.nodes)
            values = level.column(description.value) or [None] * len(self.nodes)
            if description.scheme == "opc-ua" and not listed and "quality" in self.columns and not turn:
                # The status of a message speaks only for raw fields. A data value or variant without one is good.
                wrapped = level.column(description.value) or [None] * len(self.nodes)
                self.columns["quality"] = [
                    status if own is None else None
                    for status, own in zip(self.columns["quality"], wrapped, strict=True)
                ]
            self._collect(level, roles)
            if listed:
                self._collect_labels(level)
            if None in values:
                values = self._where_no_value(level, values, listed)
            self.nodes, listed = values, False

    def _where_no_value(self, level: _Level, values: ItemColumn, listed: bool) -> ItemColumn:
        """An object without a value is a failed read if it has a reading's keys, and otherwise a structure."""
        roles = self._description.roles
        marks = (*self._description.value, *roles.get("quality", ()), *roles.get("time", ()), *roles.get("error", ()))
        written = {key for mark in marks for key in level.spellings(mark)}
        return [
            node
            if value is None and not (type(node) is dict and (listed or not node or written & node.keys()))
            else value
            for node, value in zip(self.nodes, values, strict=True)
        ]

    def _flattened(self, fields: Fields) -> Fields:
        flat = Fields(fields.format, labels=fields.labels)
        flattener = Flattener(flat, self._options, self.hints)
        depth = len(self._description.steps) + 1
        labels, units = fields.label_of or repeat(0), fields.units or repeat(None)
        for name, value, time, label, unit in zip(fields.names, fields.values, fields.times, labels, units):  # noqa: B905
            if type(name) in (str, int):
                flattener.add(value, str(name), Around(time, None, label), depth, unit)
            else:
                flat.add(name, None, time, label)
        return flat


def _pairs(key: str, column: ItemColumn) -> list[MessageLabels]:
    """Labels from a key that holds one, or from an object of them."""
    return [
        tuple(found.items())[:MOST_LABELS] if type(found) is dict else () if found is None else ((key, found),)
        for found in column
    ]
