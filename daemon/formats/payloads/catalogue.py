"""The JSON formats of gateways, as data, and how each is recognised."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from daemon.formats.outcome import Reason
from daemon.formats.payloads import keys
from daemon.formats.payloads.described import Description, Walk
from daemon.formats.payloads.nested import roles_of
from daemon.formats.sparkplug.values import DATA_TYPES, is_housekeeping, signed
from forefault.settings.sources import FormatSettings as Layout
from forefault.values.fields import Fields, Options

_UA_STATUS_CODE = 19


@dataclass(frozen=True, slots=True)
class Format:
    description: Description
    signs: tuple[str, ...] = ()  # A message has this format if it has all the paths of any one sign.
    finish: Callable[[Walk, Any], Fields] = lambda walk, _: walk.fields()

    def read(self, document: Any, options: Options) -> Fields:
        return self.finish(Walk(document, self.description, options), document)


def _with_neuron_errors(walk: Walk, document: Any) -> Fields:
    """Tags that failed are listed apart, with an error code where the value would be."""
    fields = walk.fields()
    if isinstance(document, dict) and isinstance(errors := document.get("errors"), dict):
        for name in errors:
            fields.add(name, Reason.BAD_QUALITY, document.get("timestamp"))
    return fields


def _with_quality_fields(walk: Walk, _: Any) -> Fields:
    """Telegraf's OPC UA input writes each value's quality as a field beside it. One of 97.5 is a measurement."""
    names, grades = walk.columns.get("name", []), walk.columns.get("kind", [])
    if grades and walk.scheme != "none":
        qualities = walk.columns.setdefault("quality", [None] * len(names))
        for number, grade in enumerate(grades):
            if type(grade) in (str, int, bool):
                qualities[number] = grade
                if keys.plain(names[number]) == "quality":
                    walk.nodes[number] = []
    return walk.fields()


def _without_status_codes(walk: Walk, _: Any) -> Fields:
    """A field that is sent as a bare variant carries its status code in place of a bad value."""
    if _UA_STATUS_CODE in (kinds := walk.columns.get("kind", [])):
        pairs = zip(walk.nodes, kinds, strict=True)
        walk.nodes = [Reason.BAD_QUALITY if kind == _UA_STATUS_CODE else value for value, kind in pairs]
    return walk.fields()


def _with_sparkplug_types(walk: Walk, _: Any) -> Fields:
    names = walk.columns.get("name", [])
    for number, node in enumerate(walk.nodes):  # A 64-bit integer, as JavaScript's protobuf writes it.
        if type(node) is dict and type(low := node.get("low")) is int and type(high := node.get("high")) is int:
            walk.nodes[number] = (high % 2**32 if node.get("unsigned") else high) * 2**32 + low % 2**32
    for number, kind in enumerate(walk.columns.get("kind", [])):
        if type(walk.nodes[number]) is int and type(kind) in (str, int):
            walk.nodes[number] = signed(walk.nodes[number], DATA_TYPES.get(kind, kind))
    for number, name in enumerate(names):
        if type(name) is str and is_housekeeping(name):
            walk.nodes[number] = []
    return walk.fields()


_OPC_UA = Layout(
    items="Messages?.Payload.{name}",
    value=("Value", "Body"),
    time=("SourceTimestamp", "ServerTimestamp", "Timestamp"),
    quality=("StatusCode", "Status", "Code", "Symbol"),
    labels=("PublisherId", "DataSetWriterId", "DataSetWriterName"),
)
_OPC_UA_FIELDS = msgspec.structs.replace(_OPC_UA, items="{name}")
_OPC_UA_SAMPLES = Layout(
    name=("DisplayName", "NodeId"),
    value=_OPC_UA.value,
    time=_OPC_UA.time,
    quality=_OPC_UA.quality,
    labels="EndpointUrl",
)
_SITEWISE = Layout(
    items="entries?.propertyValues",
    name=("propertyAlias", "propertyId"),
    value=("value", "doubleValue", "integerValue", "booleanValue", "stringValue"),
    time="timestamp",
    quality="quality",
    error="nullValue",
    labels="assetId",
)
_SITEWISE_NOTICE = msgspec.structs.replace(_SITEWISE, items="payload.values")
_SPARKPLUG = Layout(
    items="payload?.metrics",
    name=("name", "alias"),
    value=("value", "floatValue", "doubleValue", "intValue", "longValue", "booleanValue", "stringValue"),
    time=("timestamp", "ts"),
    quality=("properties.Quality.value", "quality"),
    error="isNull",
    unit="properties.engUnit.value",
)
_TELEGRAF = Layout(items="metrics?.fields.{name}", time="timestamp", quality="tags.quality", labels=("name", "tags"))
_LIST = Layout(
    name=keys.NAME,
    value=keys.VALUE,
    time=keys.TIME,
    quality=keys.QUALITY,
    error=keys.ERROR,
    unit=keys.UNIT,
    labels=keys.ASSET,
)
_NODE_RED = Layout(name="topic", value="payload", time=keys.TIME, quality=keys.SURELY_QUALITY, labels=keys.ASSET)
_KEPWARE = Layout(items="values", name="id", value="v", time=("t", "ts", "timestamp"), quality=("q", "quality"))
_SIEMENS = Layout(items="records?.vals", name="id", value="val", time="ts", quality="qc")
_NEURON_VALUES = Layout(items="values.{name}", time="timestamp", labels="node")
_NEURON_TAGS = Layout(items="tags", name="name", time="timestamp", quality="quality", error="error", labels="node")
_THINGSBOARD_DEVICE = Layout(items="values.{name}", time=keys.TIME[:-1], quality="quality", labels=keys.ASSET)
_THINGSBOARD_GATEWAY = Layout(items="{asset}.values?.{name}", time="ts", quality="quality")

LIST = Format(Description.of("list", _LIST))
THINGSBOARD_GATEWAY = Format(Description.of("thingsboard", _THINGSBOARD_GATEWAY), ("*.ts *.values.*",))
FORMATS = (
    Format(Description.of("kepware", _KEPWARE, "flag"), ("values.id values.v", "values.id values.q")),
    Format(Description.of("siemens", _SIEMENS, "siemens"), ("vals.id", "records.vals.id")),
    Format(Description.of("neuron", _NEURON_VALUES), ("node values.*", "node errors.*"), _with_neuron_errors),
    Format(Description.of("neuron", _NEURON_TAGS), ("node tags.name",)),
    Format(
        Description.of("telegraf", _TELEGRAF, kind="fields.quality"),
        ("name fields.*", "tags fields.*", "metrics.fields.*"),
        _with_quality_fields,
    ),
    Format(Description.of("sitewise", _SITEWISE), ("propertyValues", "entries.propertyValues")),
    Format(Description.of("sitewise", _SITEWISE_NOTICE), ("payload.propertyId payload.values",)),
    Format(
        Description.of("opc-ua", _OPC_UA, "opc-ua", kind=("UaType", "Type")),
        (
            "Messages.Payload",
            "MessageType MessageId",
            "MessageType DataSetWriterId",
            "Payload.* DataSetWriterId",
            "Payload.* Timestamp",
            "Payload.*.Value",
        ),
        _without_status_codes,
    ),
    Format(
        Description.of("opc-ua", _OPC_UA_FIELDS, "opc-ua", kind=("UaType", "Type")),
        ("*.UaType", "*.Type *.Body", "*.Value.Body"),
        _without_status_codes,
    ),
    Format(Description.of("opc-ua", _OPC_UA_SAMPLES, "opc-ua"), ("NodeId Value",)),
    Format(
        Description.of("sparkplug-json", _SPARKPLUG, kind=("dataType", "type")),
        (
            "seq metrics.name",
            "seq metrics.alias",
            "payload.seq payload.metrics",
            "metrics.dataType",
            "metrics.datatype",
        ),
        _with_sparkplug_types,
    ),
    Format(Description.of("list", _NODE_RED), ("_msgid topic payload",)),
    THINGSBOARD_GATEWAY,
    Format(Description.of("thingsboard", _THINGSBOARD_DEVICE), ("ts values.*", "timestamp values.*")),
)
_SIGNS = [([path.split(".") for path in sign.split()], known) for known in FORMATS for sign in known.signs]


def recognise(document: Any, wanted: str = "auto") -> Format | None:
    first = _first(document)
    if type(first) is not dict:
        return None
    for paths, known in _SIGNS:
        if (
            (paths[0][0] in first or paths[0][0] == "*")
            and wanted in ("auto", known.description.format)
            and all(_has(first, path) for path in paths)
        ):
            return known
    return _as_list(document, first) if wanted in ("auto", "list") else None


def _as_list(document: Any, first: dict[str, Any]) -> Format | None:
    """Items with a name and a value: the message itself, or the only list or object in it."""
    if type(document) is list and _is_item(first):
        return LIST
    inner = [key for key, value in first.items() if type(value) in (list, dict)]
    if len(inner) == 1 and type(items := first[inner[0]]) is list and _is_item(_first(items)):
        return Format(replace(LIST.description, steps=(inner[0],)))
    return None


def _is_item(node: Any) -> bool:
    if type(node) is not dict:
        return False
    roles = roles_of(node, ())
    return bool(roles.name and (roles.value or ((roles.quality or roles.error) and not roles.others)))


def _first(node: Any) -> Any:
    return node[0] if type(node) is list and node else node


def _has(node: Any, path: list[str]) -> bool:
    """Whether a path leads somewhere. It goes into the first item of a list, and `*` is an object's first key."""
    for key in path:
        if key != "*":
            node = _first(node)
        if type(node) is not dict or not (key in node or (key == "*" and node)):
            return False
        node = next(iter(node.values())) if key == "*" else node[key]
    return True
