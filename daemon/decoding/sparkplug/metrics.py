"""Read the metrics of one birth or data message."""

from __future__ import annotations

from typing import Any

import msgspec

from daemon.decoding.sparkplug.resting import Resting
from daemon.decoding.sparkplug.values import may_be_negative, unpacked
from forefault.settings.sources import LimitSettings
from forefault.values.fields import Fields, Reason, Refused, quoted
from forefault.values.keys import is_housekeeping
from forefault.values.numbers import signed
from forefault.values.quality import objection

_PLAIN = frozenset(("float_value", "double_value", "boolean_value"))
_TEMPLATE = 19
_ASK = "Set the source's rebirth_every, or have the node send a birth"


class Birth(msgspec.Struct):
    """What a node or a device declared. Data messages may leave out both names and types."""

    aliases: dict[int, str] = {}
    types: dict[str, int] = {}
    units: dict[str, str] = {}
    resting: Resting = msgspec.field(default_factory=Resting)


class MetricReader:
    def __init__(self, birth: Birth, limits: LimitSettings, *, declaring: bool) -> None:
        self.fields = Fields("sparkplug")
        self._birth = birth
        self._limits = limits
        self._declaring = declaring

    def read(self, metrics: Any, time: int | None, prefix: str = "", depth: int = 1) -> None:
        if depth > self._limits.nesting:
            raise Refused(Reason.TOO_DEEP, f"templates nested deeper than limits.nesting, {self._limits.nesting}")
        if len(metrics) > self._limits.values:
            raise Refused(Reason.TOO_LARGE, f"more metrics than limits.values, {self._limits.values}")
        fields, aliases = self.fields, self._birth.aliases
        for metric in metrics:
            name = metric.name
            if name:
                name = prefix + name[: self._limits.name_length + 1] if type(name) is str else None
            else:
                name = aliases.get(metric.alias)
            if not name:
                fields.note(Reason.UNKNOWN_ALIAS, f"no birth in force names alias {metric.alias}. {_ASK}")
                continue
            if self._declaring:
                self._declare(name, metric)
            if is_housekeeping(name) or (metric.is_historical and not self._keeps_its_time(name, metric)):
                continue
            held = metric.WhichOneof("value")
            if held in _PLAIN and not metric.is_null and not metric.HasField("properties"):
                fields.names.append(name)
                fields.values.append(getattr(metric, held))
                fields.times.append(metric.timestamp or time)
            else:
                self._add(name, metric, held, metric.timestamp or time, depth)

    def _declare(self, name: str, metric: Any) -> None:
        birth = self._birth
        birth.types[name] = metric.datatype
        if metric.HasField("alias") and birth.aliases.setdefault(metric.alias, name) != name:
            birth.aliases[metric.alias] = ""  # Two metrics share it, so it names neither.
        if type(unit := _property(metric, "engUnit")) is str and unit:
            birth.units[name] = unit[: self._limits.name_length]

    def _keeps_its_time(self, name: str, metric: Any) -> bool:
        """A historical value is no news of the present. Without a time of its own it has no place at all."""
        self.fields.note(Reason.HISTORICAL, name)
        return bool(metric.timestamp)

    def _add(self, name: str, metric: Any, held: str | None, time: int | None, depth: int) -> None:
        value = getattr(metric, held) if held and not metric.is_null else None
        data_type = metric.datatype or self._birth.types.get(name, 0)
        against = _objection(metric) if metric.HasField("properties") else None
        if held == "template_value" or data_type == _TEMPLATE:
            if not (value and value.is_definition) and len(name) <= self._limits.name_length:
                self._add_template(name, value, against or (None if value else Reason.NO_VALUE), time, depth)
            return
        if type(value) is int:
            if not data_type and may_be_negative(value):
                self.fields.note(Reason.UNKNOWN_ALIAS, f"no birth has given the type of {quoted(name)}")
                return
            value = signed(value, data_type)
        elif type(value) is bytes:
            value = unpacked(value, data_type, self._limits.sensors) if held == "bytes_value" else Reason.TEXT
        if type(value) is not list:
            self.fields.add(name, against or value, time)
            return
        self.fields.check_count(self._limits)
        for number, element in enumerate(value):
            self.fields.add(f"{name}.{number}", against or element, time)
            if self._declaring:
                self._birth.types[f"{name}.{number}"] = 0

    def _add_template(self, name: str, template: Any, against: Reason | None, time: int | None, depth: int) -> None:
        """What speaks against a template speaks against all its members, also those that this message leaves out."""
        fields, first, types = self.fields, len(self.fields.names), self._birth.types
        if template:
            self.read(template.metrics, time, f"{name}.", depth + 1)
        if against:
            fields.values[first:] = [against] * (len(fields.names) - first)
            sent = set(fields.names[first:])
            for member in [one for one, kind in types.items() if one.startswith(f"{name}.") and kind != _TEMPLATE]:
                if member not in sent:
                    fields.add(member, against, time)
            fields.check_count(self._limits)


def _objection(metric: Any) -> Reason | None:
    """Sparkplug's qualities are 0 for bad, 192 for good and 500 for stale."""
    quality = _property(metric, "Quality")
    return Reason.BAD_QUALITY if type(quality) is int and quality != 192 else objection(quality, "auto")


def _property(metric: Any, key: str) -> Any:
    for name, value in zip(metric.properties.keys, metric.properties.values, strict=False):
        if name == key and (held := value.WhichOneof("value")):
            return getattr(value, held)
    return None
