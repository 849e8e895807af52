"""Plain JSON of any depth. Nested keys are joined by dots, and an object may give its own time and quality."""

from __future__ import annotations

from itertools import repeat
from typing import Any, NamedTuple

from forefault.values import keys
from forefault.values.fields import MOST_LABELS, Fields, Hints, Mark, Options, Reason, Refused, quoted
from forefault.values.numbers import read_number
from forefault.values.quality import ERROR, SURELY_QUALITY, apply_qualities, grades_others, objection, scheme_for
from forefault.values.roles import SCALARS, Roles, is_one_value, marks_in, name_key, roles_of, time_of
from forefault.values.times import is_counter, year_of

UNNAMED_ITEMS = "If a key names them, describe the source's format with that key as its name"
_WORTH_COLUMNS = 8  # Items in a list.
_MOST_HINTS = 1000
_SENSOR = "sensor"
_NUMBERS, _NAMES = frozenset((float, int, bool)), frozenset((str, int))
_LARGEST_PART = 64
_WRAPPERS = keys.listing(
    "data values readings measurements metrics items sensors tags points datapoints results payload d"
)


class Around(NamedTuple):
    """What an object inherits from those around it."""

    time: Any = None
    objection: Reason | None = None
    label: int = 0


class Flattener:
    """Adds every value under a node to `fields`."""

    def __init__(self, fields: Fields, options: Options, hints: Hints) -> None:
        self._fields, self._options, self._hints = fields, options, hints

    def add(
        self, node: Any, path: str, around: Around, depth: int, unit: Any = None, named_by: str | None = None
    ) -> None:
        limits = self._options.limits
        if type(node) is not dict and type(node) is not list:
            self._fields.add(path, around.objection or node, around.time, around.label, unit)
        elif depth > limits.nesting:
            raise Refused(Reason.TOO_DEEP, f"nested deeper than limits.nesting, {limits.nesting}")
        elif len(path) > limits.name_length:
            self._fields.note(Reason.BAD_NAME, f"{quoted(path)} is longer than limits.name_length")
        elif type(node) is dict:
            self._fields.check_count(limits)
            self._add_object(node, path, around, depth, named_by)
        elif type(node) is list:
            self._fields.check_count(limits)
            self._add_list(node, path, around, depth)

    def add_messages(self, messages: list[Any]) -> None:
        """Objects that each came by itself, as the records of a file do."""
        if not self._add_columns(messages, "", Around()):
            for message in messages:
                self._add_object(message, "", Around(), 1)

    def _add_list(self, items: list[Any], path: str, around: Around, depth: int) -> None:
        limits, first = self._options.limits, items[0] if items else None
        series = _is_sample(items) or (_is_sample(first) and all(map(_is_sample, items)))
        if len(items) > (limits.values if series or type(first) is dict else limits.sensors):
            self._fields.note(Reason.TOO_MANY_SENSORS, f"{quoted(path)} has more elements than the limits allow")
        elif series:
            for time, value in items if type(first) is list else [items]:
                self.add(value, path, around._replace(time=time), depth + 1)
        elif _is_named_pair(first) and all(map(_is_named_pair, items)):
            for name, value in items:
                self.add(value, _joined(path, name), around, depth + 1)
        elif type(first) is not dict:
            for number, item in enumerate(items):
                self.add(item, _joined(path, str(number)), around, depth + 1)
        elif not self._add_columns(items, path, around):
            self._add_items(items, path, around, depth)

    def _add_items(self, items: list[Any], path: str, around: Around, depth: int) -> None:
        """A list's items are things with names of their own, or the rows of one thing, or known only by their place."""
        fields, hint = self._fields, f"{path}[]"
        if len(items) > 1 and hint not in self._hints and (parting := self._parting_key(items, depth)):
            self._learn(hint, parting)
        parting, start, by_place = self._hints.get(hint), len(fields.names), False
        for number, item in enumerate(items):
            if type(item) is dict:
                roles = roles_of(item, self._options.labels)
                key = self._value_name(item, roles, depth) if roles.names else None
                key = key or (parting if type(item.get(parting)) in (str, int) else None)
                is_row = not key and (depth == 1 or bool(roles.assets or (roles.times and time_of(item, roles)[1])))
                if key or is_row or (key := next(iter(_naming_keys(item, roles)), None)):
                    self.add(item, path, around, depth + 1, named_by=key)
                    continue
                by_place = True
            self.add(item, _joined(path, str(number)), around, depth + 1)
        if by_place:  # Once an item is left out, the others may have moved up.
            most = self._learn(f"{path}#", str(max(len(items), int(self._hints.get(f"{path}#", 0)))))
            if len(items) < int(most):
                fields.values[start:] = [Reason.NAME_CLASH] * (len(fields.values) - start)

    def _value_name(self, item: dict[str, Any], roles: Roles, depth: int) -> str | None:
        """The key that names a list's item, if that is one value."""
        if roles.names and (roles.value or roles.qualities) and is_one_value(item, roles):
            return name_key(item, roles, keys.NAME if depth > 1 else keys.SURELY_NAME + self._options.names)
        return None

    def _parting_key(self, items: list[Any], depth: int) -> str | None:
        """Rows that have one time and the same keys are different things. This finds the key that says which."""
        seen: dict[Any, dict[str, Any]] = {}
        for item in items:
            if type(item) is not dict or self._value_name(item, roles := roles_of(item, self._options.labels), depth):
                return None
            time, times = time_of(item, roles)
            if depth > 1 and not times and not roles.assets:
                return None
            try:
                other = seen.setdefault((roles.data, time, *map(item.get, roles.assets + roles.asked)), item)
            except TypeError:  # A list or an object.
                continue
            if other is item or other == item:
                continue
            for key in (*_naming_keys(item, roles), *filter(None, [roles.unit])):
                if other.get(key) != item[key]:
                    return key
            if not times and SCALARS.issuperset(map(type, item.values())):
                self._fields.note(
                    Reason.NAME_CLASH, f"of a list's items without a time only the first is read. {UNNAMED_ITEMS}"
                )
                return None
        return None

    def _add_columns(self, items: list[Any], path: str, around: Around) -> bool:
        """A long list of named values, a key at a time. Returns False for any other list."""
        if len(items) < _WORTH_COLUMNS or around.objection or set(map(type, items)) != {dict}:
            return False
        if not (roles := roles_of(items[0], self._options.labels)).value or not roles.names:
            return False
        written = [*items[0], *sorted(set().union(*items) - items[0].keys())]
        roles, fields = roles_of(written, self._options.labels), self._fields
        name, value = roles.names[0], roles.value or ""
        if len(roles.times) > 1 or (roles.doubtful_times and roles.others) or len(written) > MOST_LABELS:
            return False
        columns: dict[str, list[Any]] = {key: list(map(dict.get, items, repeat(key))) for key in written}
        kinds = {key: set(map(type, column)) for key, column in columns.items()}
        # One item with the least harmless kind of value under each key stands for all.
        worst = {key: 0.5 if float in kind else 1 if kind & {int, bool} else "x" for key, kind in kinds.items()}
        if (
            keys.plain(name) not in keys.SURELY_NAME
            or (kinds[name] != {str} or not all(columns[name]))
            or (roles.others and type(None) in kinds[value])
            or (keys.plain(value) == "data" and str in kinds[value])
            or not (all(map(SCALARS.issuperset, kinds.values())) and is_one_value(worst, roles))
        ):
            return False
        values, start = columns[value], len(fields.names)
        for key in roles.qualities:
            values = apply_qualities(values, columns[key], self._scheme(key, set(columns[key])))
        times = columns[roles.times[0]] if roles.times else [None] * len(items)
        if around.time is not None:
            times = list(map({time: _better(time, around.time) for time in set(times)}.__getitem__, times))
        labels = [around.label] * len(items)
        if told := [key for key in roles.labels if key != name or key in roles.asked]:
            owners = list(zip(*map(columns.__getitem__, told), strict=True))
            own = {
                one: self._label(dict(zip(told, one, strict=True)), told, around.label) for one in dict.fromkeys(owners)
            }
            labels = list(map(own.__getitem__, owners))
        names = [_named(path, one) for one in columns[name]] if path else columns[name]
        fields.add_columns(names, values, times, labels, columns.get(roles.unit or ""))
        for mark in (mark for mark in roles.marks if mark[0] not in (name, roles.unit)):
            alone, column = roles._replace(marks=(mark,), context=()), columns[mark[0]]
            found = {one: marks_in({mark[0]: one}, alone) for one in set(column)}
            if len(found) == 1:
                fields.marks += [Mark(start, start + len(items), *one) for one in found[column[0]]]
            elif any(found.values()):
                fields.marks += [Mark(at, at + 1, *found[one][0]) for at, one in enumerate(column, start) if found[one]]
        if not path:
            self._call_it_a_list()
        return True

    def _add_object(self, node: dict[str, Any], path: str, around: Around, depth: int, name: str | None = None) -> None:
        """Add an object's values. `name` is the key whose value joins their path."""
        fields, roles = self._fields, roles_of(node, self._options.labels)
        time, against, label = around
        if roles.is_plain and depth > 1 and not (name or against) and self._add_numbers(node, roles, path, around):
            return
        own, times = time_of(node, roles) if roles.times else (None, ())
        if type(own) is list and (rows := _rows(node, own, self._options.limits.values)):
            for row in rows:
                self.add(row, path, around, depth + 1, named_by=name)
            return
        if times:
            time = own if time is None else _better(own, time)
        single = bool(roles.value or roles.qualities) and is_one_value(node, roles)
        if single and self._hints and not roles.names:  # A `q` that has once been 4.5 is no quality when it is 4.
            single = not any(self._hints.get(_joined(path, key)) == _SENSOR for key in roles.qualities)
        if roles.value and depth == 1:
            fields.deciding.update(roles.names)
        if single and name and not path:
            self._call_it_a_list()
        elif single and roles.names and not name:
            name = name_key(node, roles, keys.SURELY_NAME + self._options.names * (not path))
            is_number = name and type(node[name]) is int  # Under `id`, that of the message.
            name = None if is_number and (name == "id" or path or "channel" not in self._options.names) else name
        start, inner = len(fields.names), _named(path, str(node[name])) if name else path
        told = [key for key in roles.labels if self._is_label(node, roles, key, path, name)] if roles.labels else []
        if told or (roles.context and self._options.labels):
            label = self._label(node, told, label, roles.context)
        if single:
            for key in roles.qualities:
                against = against or objection(node[key], self._scheme(key, [node[key]]))
            value = _unwrapped(node[roles.value], roles.value) if roles.value else None
            self.add(value, inner, Around(time, against, label), depth + 1, node[roles.unit] if roles.unit else None)
            if depth == 1:
                fields.deciding.update(roles.qualities, filter(None, [roles.unit]))
        else:
            names = roles.data
            if name or len(told) < len(roles.labels) or (times and roles.doubtful_times):
                names = tuple(
                    key for key in names + roles.labels if key != name and key not in times and key not in told
                )
            self._add_group(node, roles, names, inner, Around(time, against, label), depth)
        if (
            roles.counting
            or roles.context
            or (single and roles.unit and not inner)
            or str in map(type, map(node.get, roles.marking))
        ):
            self._add_marks(
                node, roles, range(start, len(fields.names)), name, single=single, by_unit=single and not inner
            )
            if depth == 1:
                fields.deciding.update(roles.counting, [key for key in roles.marking if type(node[key]) is str])

    def _add_numbers(self, node: dict[str, Any], roles: Roles, path: str, around: Around) -> bool:
        """The fast path for an object that holds only numbers. Returns False for any other."""
        values, time = list(map(node.__getitem__, roles.data)), node[roles.times[0]] if roles.times else around.time
        owners = [node[key] for key in roles.labels]
        if len(values) + len(owners) + len(roles.times) < len(node) or type(time) is list:
            return False
        if not (_NUMBERS.issuperset(map(type, values)) and _NAMES.issuperset(map(type, owners))):
            return False
        if roles.times and around.time is not None:
            time = _better(time, around.time)
        label = self._label(node, list(roles.labels), around.label) if owners else around.label
        self._fields.extend([f"{path}.{key}" for key in roles.data] if path else roles.data, values, time, label)
        return True

    def _add_marks(
        self, node: dict[str, Any], roles: Roles, places: range, name: str | None, *, single: bool, by_unit: bool
    ) -> None:
        """Note the fields that may identify these values. With `by_unit`, a nameless value's unit is one."""
        found = [mark for mark in marks_in(node, roles) if mark[0] != name and not (single and mark[0] == roles.unit)]
        if by_unit and roles.unit and type(unit := node[roles.unit]) is str and unit:
            found.append((roles.unit, unit, True))
        self._fields.marks += [Mark(places.start, places.stop, *mark) for mark in found]

    def _is_label(self, node: dict[str, Any], roles: Roles, key: str, path: str, name: str | None) -> bool:
        """A `probe` of 2 says which one, but a `probe` that has once been 41.5 is a reading."""
        value, is_part = node[key], key not in roles.asked and key not in roles.assets
        if is_part and (key == name or not roles.data or self._hints.get(_joined(path, key)) == _SENSOR):
            return False
        self._fields.deciding.add(key)
        if not is_part:
            return type(value) in (str, int)
        is_id = keys.plain(key) not in ("channel", "ch", "probe", "sensor", "axis")
        number = read_number(value, ".") if type(value) is str else (value, "") if type(value) in (int, float) else None
        if number and (type(value) is float or not (is_id or number[0] in range(_LARGEST_PART + 1) or number[1])):
            self._learn(_joined(path, key), _SENSOR)
            return False
        return type(value) in (str, int)

    def _add_group(
        self, node: dict[str, Any], roles: Roles, names: tuple[str, ...], path: str, around: Around, depth: int
    ) -> None:
        if roles.grading and self._options.quality != "none":
            node, names, around = self._graded(node, roles, names, path, around)
        values = list(map(node.__getitem__, names))
        paths = [f"{path}.{key}" for key in names] if path else names
        if around.objection is None and not roles.dated and SCALARS.issuperset(map(type, values)):
            self._fields.extend(paths, values, around.time, around.label)
            return
        inner = [key for key in names if type(node[key]) in (dict, list)] if depth == 1 else []
        for key, value, own in zip(names, values, paths, strict=True):
            if key in roles.dated:
                self.add(value, path, around._replace(time=key), depth + 1)
            else:
                self.add(value, "" if inner == [key] and self._only_wraps(key, value) else own, around, depth + 1)

    def _only_wraps(self, key: str, items: Any) -> bool:
        """The key of a message's only list is no part of the names of the values in it, if they have their own."""
        if type(items) is not list or not items or type(first := items[0]) is not dict:
            return False
        roles = roles_of(first, self._options.labels)
        if (name := self._value_name(first, roles, 2)) and keys.plain(name) in keys.SURELY_NAME:
            return True
        is_named = name or (
            roles.value and not roles.times and is_one_value(first, roles) and _naming_keys(first, roles)
        )
        return bool(is_named) and keys.plain(key) in _WRAPPERS

    def _call_it_a_list(self) -> None:
        if self._fields.format == "json":
            self._fields.format = "list"

    def _graded(
        self, node: dict[str, Any], roles: Roles, names: tuple[str, ...], path: str, around: Around
    ) -> tuple[dict[str, Any], tuple[str, ...], Around]:
        """Apply the keys that turn out to be qualities, of the whole group or of one value, and take them out."""
        for key, kind, graded in roles.grading:
            hint, quality = _joined(path, key), node[key]
            if (known := self._hints.get(hint)) == _SENSOR or (kind in ERROR and type(quality) not in (str, float)):
                continue
            self._fields.deciding.add(key)
            is_sure = kind in SURELY_QUALITY and (known or self._options.quality != "auto")
            if (grades := grades_others(kind, [quality])) is False and not (is_sure and type(quality) is not float):
                self._learn(hint, _SENSOR)
            elif grades or known or is_sure:
                if against := objection(quality, self._scheme(kind, [quality], hint)):
                    node = node | {graded: against} if graded else node
                    around = around if graded else around._replace(objection=around.objection or against)
                if type(quality) is not str or kind != "status":  # Its words may have been given numbers.
                    names = tuple(name for name in names if name != key)
        return node, names, around

    def _scheme(self, key: str, qualities: Any, hint: str | None = None) -> str:
        """Once a key has held 192, its 0 is OPC DA's bad and not OPC UA's good."""
        hint, chosen = f"{key}?" if hint is None else hint, self._options.quality
        if chosen == "auto" and (known := self._hints.get(hint)):
            return known
        scheme = scheme_for(keys.plain(key), chosen, qualities)
        return self._learn(hint, scheme) if scheme == "opc-da" else scheme

    def _learn(self, hint: str, lesson: str) -> str:
        if self._hints.get(hint) != lesson and len(self._hints) < _MOST_HINTS and len(hint) + len(lesson) < 300:
            self._hints[hint], self._fields.settled = lesson, False
        return lesson

    def _label(self, node: dict[str, Any], told: list[str], inherited: int, context: tuple[str, ...] = ()) -> int:
        own = [(key, node[key]) for key in told if type(node[key]) in (str, int)]
        for key in context:  # A source may ask for {meta.id}.
            inner = node[key].items() if type(node[key]) is dict else ()
            own += [(f"{key}.{name}", value) for name, value in inner if f"{key}.{name}" in self._options.labels]
        if not own:
            return inherited
        self._fields.labels.append((self._fields.labels[inherited] + tuple(own))[-MOST_LABELS:])
        return len(self._fields.labels) - 1


def _naming_keys(item: dict[str, Any], roles: Roles) -> list[str]:
    """The keys that could tell a list's item from the others, best first."""
    marks = {key for key, _, _ in marks_in(item, roles._replace(context=()))}
    if roles.value and (name := name_key(item, roles, keys.NAME + keys.KIND)):
        marks.add(name)
    found = dict.fromkeys(
        (*roles.names, *roles.parts, *sorted(marks, key=lambda key: (not keys.is_identifier(key), key)))
    )
    usable = [key for key in found if (key in marks or key in roles.parts) and type(item[key]) in (str, int)]
    return [key for key in usable if item[key] != "" and not _is_serial(item[key])]


def _better(own: Any, outer: Any) -> Any:
    """An object's own time, unless that is a counter or nothing and the time around it is sound."""
    if type(own) in (str, dict) or year_of(outer) is None:
        return own
    return outer if year_of(own) is None or is_counter(own, outer) else own


def _is_sample(pair: Any) -> bool:
    """Whether a list is a pair of a time and a value."""
    return type(pair) is list and len(pair) == 2 and year_of(pair[0]) is not None and year_of(pair[1]) is None


def _is_named_pair(pair: Any) -> bool:
    return type(pair) is list and len(pair) == 2 and type(pair[0]) is str and type(pair[1]) is not str


def _rows(node: dict[str, Any], times: list[Any], most: int) -> list[dict[str, Any]]:
    """The rows of an object such as {"ts": [...], "flow": [...]}. Keys with one value go with each row."""
    count = len(times)
    if not count or year_of(times[0]) is None:
        return []
    if count * len(node) > 2 * most:
        raise Refused(Reason.TOO_LARGE, f"more values in one message than limits.values, {most}")
    columns = [one if type(one) is list and len(one) == count else repeat(one, count) for one in node.values()]
    return [dict(zip(node, row, strict=True)) for row in zip(*columns, strict=True)]


def _unwrapped(value: Any, key: str) -> Any:
    """Modbus gateways send one register as a list, {"data": [118]}, and some quote that."""
    if type(value) not in (str, list) or keys.plain(key) != "data":
        return value
    if type(value) is str and value[:1] + value[-1:] == "[]":
        value = [part.strip() for part in value[1:-1].split(",")]
    return value[0] if type(value) is list and len(value) == 1 else value


def _is_serial(mark: str | int) -> bool:
    """Whether an identifier is too large or long to be a probe's number, and so may be a message's."""
    return mark > 9999 if isinstance(mark, int) else len(mark) >= 32 and " " not in mark and "." not in mark


def _named(path: str, name: str) -> str:
    return path if name == path.rpartition(".")[2] else _joined(path, name)


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path and key else path or key
