"""Which key of a JSON object is for what: the time, the value, its name, its quality, or whose it is."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from forefault.values import keys
from forefault.values.numbers import read_number
from forefault.values.quality import (
    ERROR,
    QUALITY,
    SURELY_QUALITY,
    deciding,
    graded_by,
    grades_others,
    kind_among_sensors,
)
from forefault.values.times import has_date, is_clock, is_counter, year_of

SCALARS = frozenset((float, int, bool, str, type(None)))
_TEXT = frozenset((str, type(None)))
_CONTEXT = keys.listing("meta metadata header info tags labels attributes properties context source sensor device")
_ELECTRICAL = frozenset(keys.listing("i a p w f hz pf kw amps current power"))  # Beside these, `v` is volts.
_DATA_TYPE = re.compile(
    r"(?i)(u?d?int|l?real|float|double|d?word|long|short|bool|number|numeric|analog|string)[a-z]*\d*"
)
_TELLING_NAMES = tuple(key for key in keys.NAME + keys.KIND if key not in ("id", "n"))
_LONGEST_MARK = 100
LARGEST_NUMBERED = 32


class Roles(NamedTuple):
    """What an object's keys say by themselves. Its values settle the rest."""

    times: tuple[str, ...]
    doubtful_times: bool  # Some of `times` may be sensors.
    value: str | None
    names: tuple[str, ...]
    qualities: tuple[str, ...]  # If the object is one value.
    unit: str | None
    assets: tuple[str, ...]
    parts: tuple[str, ...]
    asked: tuple[str, ...]  # The source's templates name them.
    labels: tuple[str, ...]  # The three above.
    context: tuple[str, ...]  # Objects that tell of the values beside them.
    marks: tuple[tuple[str, bool, bool], ...]  # Keys that may identify, with whether each is an id, or is numbered.
    marking: tuple[str, ...]  # The same keys by themselves.
    counting: tuple[str, ...]  # Those of them that may do so with a number.
    data: tuple[str, ...]  # The keys that hold values, if the object is a group of them.
    others: tuple[str, ...]  # The keys that have no role, if the object is one value.
    grading: tuple[tuple[str, str, str | None], ...]  # In a group: key, kind of quality, and the one key it is for.
    dated: frozenset[str]  # Keys that are times themselves.
    is_plain: bool  # Over numbers, its keys can only be sensors, the asset and one time.


def roles_of(names: Collection[str], asked: tuple[str, ...]) -> Roles:
    written = tuple(names)
    return (_roles if len("".join(written)) < 4096 else _roles.__wrapped__)(written, asked)


@lru_cache(1024)
def _roles(names: tuple[str, ...], wanted: tuple[str, ...]) -> Roles:
    plain = {name: keys.plain(name) for name in names}
    written = {key: name for name, key in plain.items()}

    def found(role: Collection[str]) -> tuple[str, ...]:
        return tuple(written[key] for key in role if key in written)

    times, qualities, unit = found(keys.TIME), found((*QUALITY, *ERROR)), next(iter(found(keys.UNIT)), None)
    grades, qualities = qualities, found(deciding([plain[name] for name in qualities]))
    naming = found((*keys.NAME, *keys.KIND))
    value = next(iter(found(keys.VALUE if naming else keys.SURELY_VALUE)), None)
    value = value or (written.get("state") if "entityid" in written else None)  # Home Assistant's.
    beside = keys.bookkeeping_among(names)
    asked = tuple(name for name in names if name in wanted)
    # HighByte and its like put an instance's name under `_name`.
    assets = tuple(name for name, key in plain.items() if key in keys.ASSET or (name == "_name" and not value))
    parts = tuple(name for name in found(keys.PART) if name not in beside and name not in asked)
    labels = tuple(dict.fromkeys(assets + parts + asked))
    left_out = {*labels, *beside, *(name for name in names if _is_left_out(name))}
    data = tuple(name for name in names if name not in left_out)
    others = tuple(name for name in data if name not in (*times[:1], value, *naming[:1], *grades, unit))
    marks = tuple(
        (name, *kind)
        for name in names
        if name not in (*labels, *times, value, *qualities) and name not in beside and (kind := _kind_of_mark(name))
    )
    marks = tuple(mark for mark in marks if not (value and mark[0] == unit and not others))
    counting = tuple(name for name, is_id, numbered in marks if numbered or (is_id and _is_count(name)))
    grading: list[tuple[str, str, str | None]] = [(name, kind_among_sensors(plain[name]), None) for name in grades]
    grading += [(name, own[1], own[0]) for name in names if (own := graded_by(name)) and own[0] in data]
    if "code" in written and set(written) == {"code", "data"}:  # An answer in the manner of HTTP.
        grading.append((written["code"], "statuscode", None))
    dated = frozenset(name for name in names if name[:1].isdigit() and year_of(name))
    doubtful = any(plain[name] not in keys.SURELY_TIME for name in times)
    roles = (times, doubtful, value, naming, qualities, unit, assets, parts, asked, labels, found(_CONTEXT))
    is_plain = not (value or grading or dated or counting or parts or doubtful or len(times) > 1)
    return Roles(
        *roles, marks, tuple(mark[0] for mark in marks), counting, data, others, tuple(grading), dated, is_plain
    )


@lru_cache(4096)
def _is_left_out(key: str) -> bool:
    return keys.plain(key) in keys.SURELY_TIME or keys.is_envelope(key)


@lru_cache(4096)
def _kind_of_mark(key: str) -> tuple[bool, bool] | None:
    numbered = keys.is_numbered(key) and (not keys.is_passing(key) or keys.plain(key) == "unit")
    numbered = numbered and not keys.words(key).startswith("serial")
    if key.startswith("_") or (keys.is_passing(key) and not numbered):
        return None
    return keys.is_identifier(key), numbered


def time_of(node: dict[str, Any], roles: Roles) -> tuple[Any, tuple[str, ...]]:
    """An object's time as it was sent, and all the keys that hold times."""
    times = roles.times
    if len(times) == 1 and (not roles.doubtful_times or (roles.value and not roles.others)):
        return node[times[0]], times
    firsts = {key: node[key][0] if type(node[key]) is list and node[key] else node[key] for key in times}
    if sound := tuple(key for key, stamp in firsts.items() if year_of(stamp)):
        best = node[sound[0]]
        return next((node[key] for key in sound[1:] if is_counter(best, node[key])), best), sound
    texts = [key for key in times if type(node[key]) is str]
    clock = next((key for key in texts if is_clock(node[key])), None)
    if clock and (date := next((key for key in texts if key != clock and has_date(node[key])), None)):
        return f"{node[date]} {node[clock]}", (date, clock)
    return (node[times[0]], times[:1]) if times and keys.plain(times[0]) in keys.SURELY_TIME else (None, ())


def name_key(node: dict[str, Any], roles: Roles, allowed: tuple[str, ...]) -> str | None:
    """The best of the allowed keys that holds a name. A data type such as `float` is not a name."""
    for key in roles.names:
        name, kind = node[key], keys.plain(key)
        is_name = type(name) is int or (type(name) is str and name)
        if kind in allowed and is_name and (kind in keys.SURELY_NAME or not _DATA_TYPE.fullmatch(str(name))):
            return key
    return None


def is_one_value(node: dict[str, Any], roles: Roles) -> bool:
    """Whether an object is one reading with remarks on it, rather than a group of readings."""
    for key in (*roles.qualities, *roles.names[:1]):
        if type(node[key]) is float and not node[key].is_integer():
            return False  # As in volts and reactive power, `v` and `q`.
    if roles.value is None:  # A failed read may leave the value out.
        is_told = (
            name_key(node, roles, keys.SURELY_NAME) or keys.plain(roles.qualities[0]) in SURELY_QUALITY
            if roles.qualities
            else False
        )
        return bool(is_told) and not roles.others and not any(type(node[key]) in (dict, list) for key in roles.labels)
    remarks = [key for key in roles.others if type(node[key]) not in _TEXT and not _is_context(node, roles, key)]
    kind, name = keys.plain(roles.value), name_key(node, roles, _TELLING_NAMES) if roles.names else None
    if kind not in keys.SURELY_VALUE:
        value = node[roles.value]
        if not name or type(value[0] if type(value) is list and value else value) is dict:
            return False
    if not remarks:
        return True
    if kind not in ("value", "val", "data") and (kind != "v" or not _ELECTRICAL.isdisjoint(map(keys.plain, remarks))):
        return False
    is_named = name is not None and type(node[name]) is str and keys.plain(name) not in keys.KIND
    return is_named and all(type(node[key]) in SCALARS for key in remarks)


def _is_context(node: dict[str, Any], roles: Roles, key: str) -> bool:
    return node[key] in ({}, []) or (key in roles.context and bool(roles.names) and type(node[key]) in (dict, list))


def marks_in(node: dict[str, Any], roles: Roles) -> list[tuple[str, str, bool]]:
    """The fields that may identify: key, text, and whether the key is an identifier's."""
    found = []
    for key, is_id, numbered in roles.marks:
        value = node[key]
        if type(value) is str:
            if value and len(value) <= _LONGEST_MARK and (is_id or _could_identify(value, numbered)):
                found.append((key, value, is_id))
        elif type(value) is int and (0 <= value <= LARGEST_NUMBERED if numbered else key in roles.counting):
            found.append((key, str(value), is_id and not numbered))
    for key in roles.context:
        if type(inner := node[key]) is dict:
            own = roles_of(inner, ())
            told = [(name, str(inner[name]), True) for name in own.labels if type(inner[name]) in (str, int)]
            found += [(f"{key}.{name}", *rest) for name, *rest in told + marks_in(inner, own._replace(context=()))]  # type: ignore[misc]
    return found


def _is_count(key: str) -> bool:
    """Whether a number under this key is an identifier. Under `position` or `room` it is a reading."""
    return keys.words(key).endswith(("id", "serial", "number", "no", "address"))


@lru_cache(4096)
def _could_identify(text: str, numbered: bool) -> bool:
    if text.casefold() in keys.STATES or _DATA_TYPE.fullmatch(text) or has_date(text) or is_clock(text):
        return False
    if numbered and text.isdecimal():
        return True
    return read_number(text, ".") is None and grades_others("status", [text]) is not True and text.casefold() != "nan"
