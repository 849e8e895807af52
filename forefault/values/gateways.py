"""The JSON formats of gateways, and how each is recognised."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from forefault.settings.inputs import FormatSettings
from forefault.values import keys
from forefault.values.descriptions import FormatDescription, Walk
from forefault.values.fields import Fields, Hints, MessageLabels, Options, Reason, Refused, quoted
from forefault.values.flattening import Around, Flattener
from forefault.values.numbers import SIGNED_BITS, signed
from forefault.values.quality import SURELY_QUALITY
from forefault.values.roles import roles_of, time_of
from forefault.values.times import in_standard_spelling

# SenML in JSON (RFC 8428). A base field holds for its own record and for those after it.

_BASES = frozenset(("bn", "bt", "bu", "bv", "bs"))
_KEYS = _BASES | {"bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"}
_ABSOLUTE_FROM = 2**28  # Smaller times count from now.


def is_senml(document: Any) -> bool:
    first = document[0] if type(document) is list and document else None
    return type(first) is dict and (not _BASES.isdisjoint(first) or ("n" in first and first.keys() <= _KEYS))


def read_senml(pack: Any, options: Options, arrival: int) -> Fields:
    if type(pack) is not list or set(map(type, pack)) - {dict}:
        raise Refused(Reason.UNREADABLE, "a SenML pack is a list of records")
    keys = set().union(*pack)
    if unknown := [key for key in keys if key.endswith("_")]:
        raise Refused(Reason.UNREADABLE, f"SenML field {quoted(min(unknown))} must be understood, and is not")
    fields = Fields("senml", units=None if keys.isdisjoint(("u", "bu")) else [])
    names, values, times, units = fields.names, fields.values, fields.times, fields.units
    base_name: Any = ""
    base_time: Any = 0
    base_unit, base_value, base_sum = None, 0, 0
    longest = options.limits.name_length + 1  # Long enough to be refused as a name, and cheap to repeat.
    for record in pack:
        if not _BASES.isdisjoint(record):
            base_name, base_time = record.get("bn", base_name), record.get("bt", base_time)
            base_value, base_sum = record.get("bv", base_value), record.get("bs", base_sum)
            base_unit = record.get("bu", base_unit)
            base_name = base_name[:longest] if type(base_name) is str else None
        try:
            if "v" in record:
                value = record["v"] + base_value if base_value else record["v"]
            elif "s" in record:
                value = record["s"] + base_sum
            elif (value := record.get("vb", record.get("vs"))) is None and "n" not in record:
                continue
            time = base_time + record["t"] if "t" in record else base_time
            if time < _ABSOLUTE_FROM:
                time = arrival + time * 1000 if time else None
            names.append(base_name + record["n"] if "n" in record else base_name)
        except (TypeError, OverflowError):
            fields.note(Reason.UNREADABLE, "a SenML record has a name, time or value of the wrong type")
            continue
        values.append(value)
        times.append(time)
        if units is not None:
            units.append(record.get("u", base_unit))
    return fields


# The other formats, as data.

ASSET_LABELS = (*keys.ASSET, "_name", "node", "datasetwritername")
SERIES_FORMATS = ("telegraf", "influx", "thingsboard")
"""Those in which one topic carries many assets, and labels say which."""
_SENSOR_LABELS = ("sensor", "tag", "topic", "name")
_SPARKPLUG_INTEGERS = {"int8": 1, "int16": 2, "int32": 3, "int64": 4, "datetime": 13}
_OPAQUE = re.compile(r"(?i)(?=.*[a-f])(?=.*\d)[-:\da-f]{6,64}")
_MOST_METRICS = 20_000
_DECODED = keys.listing("decodedpayload object objectjson decoded payloadfields decodeddata payload")
_UPLINK_SIGNS = re.compile(
    r"\b(?:f_?(?:cnt|port)|dev_?(?:eui|addr)|rx_?(?:info|metadata)|hotspots|end_device_ids|payload_raw)"
)
_UA_STATUS_CODE = 19


@dataclass(frozen=True, slots=True)
class GatewayFormat:
    description: FormatDescription
    signs: tuple[str, ...] = ()  # A message has this format if it has all the paths of any one sign.
    finish: Callable[[Walk, Any], Fields] = lambda walk, _: walk.fields()

    def read(self, document: Any, options: Options, hints: Hints) -> Fields:
        return self.finish(Walk(document, self.description, options, hints), document)


def read_document(
    document: Any, wanted: str | GatewayFormat, options: Options, hints: Hints, now: int | None
) -> Fields:
    """The values in a JSON message that came `now`, or in a record of a JSON file."""
    fields = Fields("json")
    known = wanted if isinstance(wanted, GatewayFormat) else None if wanted == "json" else recognise(document, wanted)
    if wanted == "senml" or (wanted == "auto" and is_senml(document)):
        fields = read_senml(document, options, now or 0)
    elif known:
        fields = known.read(document, options, hints)
    elif wanted not in ("auto", "json", "list", "thingsboard"):  # A ThingsBoard device may send plain objects, too.
        raise Refused(Reason.UNREADABLE, f"not laid out as {wanted} messages are. Try format: auto")
    elif wanted == "auto" and (uplink := _uplink(document, options.labels)):
        fields.format, decoded, time, fields.labels = "lorawan", *uplink
        Flattener(fields, options, hints).add(decoded, "", Around(time), 1)
    else:
        Flattener(fields, options, hints).add(_as_rows(document), "", Around(), 1)
    if now is not None:
        fields.times = in_standard_spelling(fields.times, now)
    return fields


def _as_rows(document: Any) -> Any:
    """A table such as {"columns": ["time", "flow"], "values": [[...], ...]} as objects. Others stay as they are."""
    names = document.get("columns") if type(document) is dict else None
    if type(names) is not list or set(map(type, names)) != {str}:
        return document
    key = next((key for key in ("values", "data", "rows") if type(document.get(key)) is list), "")
    if not key or any(type(row) is not list or len(row) != len(names) for row in document[key]):
        return document
    return [dict(zip(names, row, strict=True)) for row in document[key]]


def has_format(document: Any) -> bool:
    """Whether it is more than plain JSON."""
    return bool(recognise(document) or _uplink(document, ()) or _as_rows(document) is not document)


def seconds_of(stamp: Any) -> Any:
    """A time in two parts, as SiteWise and protobuf's JSON write it, as one. Any other stays as it is."""
    if type(stamp) is not dict:
        return stamp
    try:
        seconds = stamp.get("timeInSeconds", stamp.get("seconds"))
        return float(seconds) + (stamp.get("offsetInNanos") or stamp.get("nanos") or 0) * 1e-9  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None


def by_plain_key(labels: dict[str, str]) -> dict[str, str]:
    return {key if key == "_name" else keys.plain(key): value for key, value in labels.items()}


def asset_key(labels: dict[str, str]) -> str | None:
    """Which of some labels, given by plain key, names the asset. A name beats an id that no person could read."""
    found = [key for key in ASSET_LABELS if key in labels]
    named = found[0].removesuffix("id") + "name" if found and _OPAQUE.fullmatch(labels[found[0]]) else None
    return named if named in labels else next(iter(found), None)


def asset_in(labels: dict[str, str]) -> str | None:
    return labels.get(asset_key(labels) or "")


def series_name(name: str, labels: dict[str, str], payload_format: str) -> str:
    """A Telegraf field that is just called `value` is named by its labels."""
    if name == "value" and payload_format in SERIES_FORMATS:
        return next((labels[key] for key in _SENSOR_LABELS if key in labels), name)
    return name


def is_part(label: str, payload_format: str) -> bool:
    """Whether a label tells the parts of one machine apart, not machines. Neuron's names are unique in a group."""
    key = keys.plain(label)
    if payload_format in SERIES_FORMATS:
        return key == "sensor"
    return key in keys.PART or (key, payload_format) in (("group", "neuron"), ("nodeid", "opc-ua"))


def with_part(part: str, name: str) -> str:
    return part if not name or re.split("[./=]", part)[-1] == name else f"{part}.{name}"


def _uplink(document: Any, wanted: tuple[str, ...]) -> tuple[Any, Any, list[MessageLabels]] | None:
    """What a LoRaWAN server has decoded, with its time and device. All else in such a message tells of the radio."""
    if type(document) is not dict or len(document) > 100:
        return None
    objects = [document, *(inner for inner in document.values() if type(inner) is dict and len(inner) < 100)]
    if len(objects) == 1 or not _UPLINK_SIGNS.search(" ".join(chain.from_iterable(objects)).lower()):
        return None
    inside = {keys.plain(key): value for one in reversed(objects) for key, value in one.items()}
    decoded = next((inside[key] for key in _DECODED if type(inside.get(key)) is dict), None)
    if decoded is None and inside.keys().isdisjoint(("enddeviceids", "deveuiuplink")):
        return None
    decoded = decoded["payload"] if decoded and type(decoded.get("payload")) is dict else decoded or {}  # Helium's.
    time = next(
        (found[0] for one in objects if one is not decoded and (found := time_of(one, roles_of(one, ())))[1]), None
    )
    device = next(
        (inside[key] for key in (*keys.ASSET, "devid", "name", "deveui") if type(inside.get(key)) is str), None
    )
    asked = [(key, one[key]) for one in objects for key in wanted if key in one]
    return decoded, time, [(("device", device), *asked)]


def _with_neuron_errors(walk: Walk, document: Any) -> Fields:
    """Tags that failed are listed apart, with an error code where the value would be."""
    fields = walk.fields()
    if isinstance(document, dict) and isinstance(errors := document.get("errors"), dict):
        for name in errors:
            fields.add(name, Reason.BAD_QUALITY, document.get("timestamp"), len(fields.labels) - 1)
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
    """Integers travel unsigned, and only a birth must give their types."""
    count = len(walk.nodes)
    columns = [walk.columns.get(role) or [None] * count for role in ("name", "alias", "kind", "unsigned")]
    for number, (node, name, alias, kind, unsigned) in enumerate(zip(walk.nodes, *columns, strict=True)):
        if type(node) is dict and type(low := node.get("low")) is int and type(high := node.get("high")) is int:
            node = (high % 2**32 if node.get("unsigned") else high) * 2**32 + low % 2**32  # As JavaScript writes it.
        elif unsigned is not None and type(node) is str and node.isdecimal() and len(node) <= 20:
            node = int(node)  # Protobuf's own JSON quotes 64 bits.
        if kind is not None and len(walk.hints) < _MOST_METRICS:
            declared = str(_SPARKPLUG_INTEGERS.get(str(kind).lower(), kind))[:9]
            walk.hints.update({f"{one}!"[-300:]: declared for one in (name, alias) if type(one) in (str, int)})
        kind = walk.hints.get(f"{name}!"[-300:]) if type(name) in (str, int) else None
        if type(node) is int and kind and kind.isdecimal():
            node = signed(node, int(kind))
        elif (
            type(node) is int
            and not kind
            and unsigned is not None
            and node > 255
            and node.bit_length() in SIGNED_BITS.values()
        ):
            node = Reason.UNKNOWN_ALIAS
        walk.nodes[number] = node
    walk.keep([not (type(name) is str and keys.is_housekeeping(name)) for name in columns[0]])
    return walk.fields()


def _with_channel_statuses(walk: Walk, _: Any) -> Fields:
    """Advantech's WISE modules number each message, and give `ai2` a status `ai_st2`, which is 0 where it is off."""
    names = walk.columns["name"]
    off = {name.replace("_st", "") for name, node in zip(names, walk.nodes, strict=True) if "_st" in name and node == 0}
    walk.nodes = [Reason.BAD_QUALITY if name in off else node for name, node in zip(names, walk.nodes, strict=True)]
    walk.keep([not re.fullmatch(r"[sqc]|a[io]_st\d+", name) for name in names])
    walk.columns["time"] = [time or None for time in walk.columns.get("time", [None] * len(walk.nodes))]
    return walk.fields()


_OPC_UA = FormatSettings(
    items="Messages?.Payload.{name}",
    value=("Value", "Body"),
    time=("SourceTimestamp", "ServerTimestamp", "Timestamp"),
    quality=("StatusCode", "Status", "Code", "Symbol"),
    labels=("PublisherId", "DataSetWriterId", "DataSetWriterName"),
)
_OPC_UA_FIELDS = msgspec.structs.replace(_OPC_UA, items="{name}")
_OPC_UA_SAMPLES = FormatSettings(
    name=("DisplayName", "NodeId"),
    value=_OPC_UA.value,
    time=_OPC_UA.time,
    quality=_OPC_UA.quality,
    labels=("EndpointUrl", "NodeId"),
)
_SITEWISE = FormatSettings(
    items="entries?.propertyValues",
    name=("propertyAlias", "propertyId"),
    value=("value", "doubleValue", "integerValue", "booleanValue", "stringValue"),
    time="timestamp",
    quality="quality",
    error="nullValue",
    labels="assetId",
)
_SITEWISE_NOTICE = msgspec.structs.replace(_SITEWISE, items="payload.values")
_SPARKPLUG = FormatSettings(
    items="payload?.metrics",
    name=("name", "alias"),
    value=("value", "floatValue", "doubleValue", "intValue", "longValue", "booleanValue", "stringValue"),
    time=("timestamp", "ts"),
    quality=("properties.Quality.value", "quality"),
    error="isNull",
    unit="properties.engUnit.value",
)
_TELEGRAF = FormatSettings(
    items="metrics?.fields.{name}", time="timestamp", quality="tags.quality", labels=("name", "tags")
)
_NODE_RED = FormatSettings(
    name="topic", value="payload", time=keys.SURELY_TIME, quality=SURELY_QUALITY, labels=keys.ASSET
)
_WISE = FormatSettings(items="{name}", time="t", quality="q")
_KEPWARE = FormatSettings(items="values", name="id", value="v", time=("t", "ts", "timestamp"), quality=("q", "quality"))
_SIEMENS = FormatSettings(items="records?.vals", name="id", value="val", time="ts", quality="qc")
_NEURON_VALUES = FormatSettings(items="values.{name}", time="timestamp", labels=("node", "group"))
_NEURON_TAGS = FormatSettings(
    items="tags", name="name", time="timestamp", quality="quality", error="error", labels=("node", "group")
)
_THINGSBOARD_DEVICE = FormatSettings(items="values.{name}", time=keys.SURELY_TIME, quality="quality", labels=keys.ASSET)
_THINGSBOARD_GATEWAY = FormatSettings(items="{asset}.values?.{name}", time="ts", quality="quality")

THINGSBOARD_GATEWAY = GatewayFormat(FormatDescription.of("thingsboard", _THINGSBOARD_GATEWAY), ("*.ts *.values.*",))
FORMATS = (
    GatewayFormat(FormatDescription.of("kepware", _KEPWARE, "flag"), ("values.id values.v", "values.id values.q")),
    GatewayFormat(FormatDescription.of("siemens", _SIEMENS, "siemens"), ("vals.id", "records.vals.id")),
    GatewayFormat(
        FormatDescription.of("neuron", _NEURON_VALUES), ("node values.*", "node errors.*"), _with_neuron_errors
    ),
    GatewayFormat(FormatDescription.of("neuron", _NEURON_TAGS), ("node tags.name",)),
    GatewayFormat(
        FormatDescription.of("telegraf", _TELEGRAF, kind="fields.quality"),
        ("name fields.*", "tags fields.*", "metrics.fields.*"),
        _with_quality_fields,
    ),
    GatewayFormat(FormatDescription.of("sitewise", _SITEWISE), ("propertyValues", "entries.propertyValues")),
    GatewayFormat(FormatDescription.of("sitewise", _SITEWISE_NOTICE), ("payload.propertyId payload.values",)),
    GatewayFormat(
        FormatDescription.of("opc-ua", _OPC_UA, "opc-ua", kind=("UaType", "Type")),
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
    GatewayFormat(
        FormatDescription.of("opc-ua", _OPC_UA_FIELDS, "opc-ua", kind=("UaType", "Type")),
        ("*.UaType", "*.Type *.Body", "*.Value.Body"),
        _without_status_codes,
    ),
    GatewayFormat(FormatDescription.of("opc-ua", _OPC_UA_SAMPLES, "opc-ua"), ("NodeId Value",)),
    GatewayFormat(
        FormatDescription.of(
            "sparkplug-json", _SPARKPLUG, kind=("dataType", "type"), alias="alias", unsigned=("intValue", "longValue")
        ),
        (
            "seq metrics.name",
            "seq metrics.alias",
            "payload.seq payload.metrics",
            "metrics.dataType",
            "metrics.datatype",
        ),
        _with_sparkplug_types,
    ),
    GatewayFormat(FormatDescription.of("list", _NODE_RED), ("_msgid topic payload",)),
    GatewayFormat(FormatDescription.of("wise", _WISE, "opc-da"), ("s t q c",), _with_channel_statuses),
    THINGSBOARD_GATEWAY,
    GatewayFormat(FormatDescription.of("thingsboard", _THINGSBOARD_DEVICE), ("ts values.*", "timestamp values.*")),
)
_SIGNS = [([path.split(".") for path in sign.split()], known) for known in FORMATS for sign in known.signs]
_FLAT_SIGNS = frozenset(("MessageType", "_msgid", "q"))  # Without one of these, a flat message is plain JSON.


def recognise(document: Any, wanted: str = "auto") -> GatewayFormat | None:
    first = _first(document)
    if type(first) is not dict:
        return None
    if (
        _FLAT_SIGNS.isdisjoint(first)
        and {dict, list}.isdisjoint(map(type, first.values()))
        and (first is document or "NodeId" not in first)
    ):
        return None
    for paths, known in _SIGNS:
        if (
            (paths[0][0] in first or paths[0][0] == "*")
            and wanted in ("auto", known.description.format)
            and all(_has(first, path) for path in paths)
        ):
            return known
    return None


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
