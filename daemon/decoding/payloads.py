"""From a payload's bytes to its values. The readers know nothing of assets."""

from __future__ import annotations

import re
from operator import attrgetter
from typing import Any

import msgspec

from daemon.decoding.influx import is_influx, read_influx
from daemon.decoding.placing import StreamMemory
from daemon.decoding.routes import SIEMENS_DATA, SIEMENS_METADATA, Route
from daemon.decoding.sparkplug import address_of
from forefault.settings.inputs import LimitSettings
from forefault.values.fields import Fields, Options, Reason, Refused, quoted
from forefault.values.gateways import THINGSBOARD_GATEWAY, read_document
from forefault.values.quality import apply_qualities
from forefault.values.times import year_of

_TIME_AND_VALUE = re.compile(r"(\d{10,19}(?:\.\d+)?|\d{4}-[-\d]{5}T[\d:.+Z-]+?)[:;, ]([^:;, ]+)")  # As collectd sends.
_PADDING = b" \t\r\n\0"
_BIRTH = re.compile("/([ND])BIRTH/")
_STRICT = msgspec.json.Decoder()
_LENIENT = msgspec.json.Decoder(float_hook=float)
_TEXT_OR_NOT_A_NUMBER = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|[-+]?\b(?:nan|inf(?:inity)?)\b', re.IGNORECASE | re.DOTALL)


def read_payload(route: Route, payload: bytes, arrival: int, names: SiemensNames, learned: StreamMemory) -> Fields:
    topic, wanted, options = route.topic, route.source.format, route.source.options
    payload = payload.removeprefix(b"\xef\xbb\xbf").strip(_PADDING)
    if not payload:
        raise Refused(Reason.NO_VALUE, "an empty message")
    if wanted in ("bare", "influx") or (wanted == "auto" and not payload.startswith((b"{", b"["))):
        return _read_text(payload, wanted, options)
    if wanted in ("auto", "sitewise") and (batch := _read_sitewise_numbers(payload, options)):
        return batch
    document = parse_json(payload)
    if wanted in ("auto", "siemens") and _is_siemens_metadata(document):
        _learn_siemens_names(document, names, options.limits)
        return Fields("siemens")
    if wanted in ("auto", "thingsboard") and topic.endswith("v1/gateway/telemetry"):
        wanted = THINGSBOARD_GATEWAY
    sender = _BIRTH.sub(r"/\1DATA/", topic) if "BIRTH/" in topic else topic  # A birth speaks for the data that follow.
    hints = learned.hints.get(sender, {})
    try:
        fields = read_document(document, wanted, options, hints, arrival)
    finally:
        if hints and sender not in learned.hints:
            learned.hints[sender] = hints
            learned.trim(options.limits.tags)
    if fields.format == "custom" and not fields.names:
        fields.note(Reason.UNREADABLE, "nothing is where the source's format.items says")
    elif fields.format == "siemens":
        _put_siemens_names(fields, topic, names)
    elif fields.format == "sparkplug-json" and (address := address_of(topic)):
        fields.labels, fields.label_of = [address.labels(address.device)], None
    return fields


def parse_json(payload: bytes) -> Any:
    """JSON as devices write it: NaN, a stray Latin-1 byte or one document a line costs none of the other values."""
    try:
        try:
            return _STRICT.decode(payload)
        except (msgspec.MsgspecError, UnicodeError):
            text = _TEXT_OR_NOT_A_NUMBER.sub(lambda found: found[1] or "null", payload.decode(errors="replace"))
            documents = _LENIENT.decode_lines(text)
            return documents[0] if len(documents) == 1 else documents
    except RecursionError:
        raise Refused(Reason.TOO_DEEP, "nested deeper than limits.nesting") from None
    except (msgspec.MsgspecError, ValueError) as error:
        raise Refused(Reason.UNREADABLE, f"not JSON: {error}") from None


def _read_text(payload: bytes, wanted: object, options: Options) -> Fields:
    text = payload.decode(errors="replace")
    if wanted == "influx" or (wanted == "auto" and is_influx(text)):
        return read_influx(text, options)
    if len(text) > options.limits.name_length or not text.isprintable() or "\ufffd" in text:
        raise Refused(Reason.UNREADABLE, f"{quoted(payload[:40])} is in no known format")
    time = None
    if (found := _TIME_AND_VALUE.fullmatch(text)) and year_of(found[1]):
        time, text = found.groups()
    try:
        value: Any = float(text.replace("_", " "))
    except ValueError:
        value = None if text == "null" else text.strip('"')
    return Fields("bare", [""], [value], [time])


# Siemens Industrial Edge sends numbers for names. A retained message on another topic says what they stand for.


class _Definition(msgspec.Struct):
    id: str | int
    name: str


class _Collection(msgspec.Struct, rename="camel"):
    topic: str
    data_point_definitions: list[_Definition] = []


class _Connection(msgspec.Struct, rename="camel"):
    data_points: list[_Collection] = []


class _Metadata(msgspec.Struct):
    connections: list[_Connection]


SiemensNames = dict[str, dict[str, str]]
"""For each data topic, the name of each id."""


def _is_siemens_metadata(document: object) -> bool:
    connections = document.get("connections") if isinstance(document, dict) else None
    return isinstance(connections, list) and any(isinstance(one, dict) and "dataPoints" in one for one in connections)


def _learn_siemens_names(document: object, known: SiemensNames, limits: LimitSettings) -> None:
    try:
        metadata = msgspec.convert(document, _Metadata)
    except msgspec.ValidationError as error:
        raise Refused(Reason.UNREADABLE, f"not Siemens metadata: {error}") from None
    longest = limits.name_length
    learned: SiemensNames = {}
    for connection in metadata.connections:
        for collection in connection.data_points:
            learned.setdefault(collection.topic[: 4 * longest], {}).update(
                (str(point.id)[:longest], point.name[: longest + 1]) for point in collection.data_point_definitions
            )
    if sum(len(names) + 1 for names in (known | learned).values()) > limits.tags:
        raise Refused(Reason.TOO_MANY_SENSORS, f"the metadata would pass limits.tags, {limits.tags}")
    known |= learned


def _put_siemens_names(fields: Fields, topic: str, known: SiemensNames) -> None:
    """Without metadata the ids stay as names. With it, an id that it lacks is not guessed at."""
    if connection := topic.partition("/dp/r/")[2].partition("/")[0]:
        fields.labels = [(("device", connection), *labels) for labels in fields.labels]
    if (names := known.get(topic)) is None:
        if topic.startswith(SIEMENS_DATA):
            fields.note(Reason.UNKNOWN_ALIAS, f"ids stand for names until metadata comes on {SIEMENS_METADATA}")
        return
    fields.names = [names.get(key) if type(key) is str else _by_number(key, names) for key in fields.names]
    if None in fields.names:
        pairs = zip(fields.names, fields.values, strict=True)
        fields.values = [Reason.UNKNOWN_ALIAS if name is None else value for name, value in pairs]


def _by_number(key: object, names: dict[str, str]) -> str | None:
    return names.get(str(key)) if type(key) is int and abs(key) < 1 << 64 else None


# A short way for SiteWise batches that hold only numbers. The format's description reads all the others.
#
# SiteWise spends four objects on a reading, and as dictionaries they would cost more than the rest of the daemon.


class _Strict(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    pass


class _Time(_Strict):
    time_in_seconds: float
    offset_in_nanos: float = 0.0


class _Value(_Strict):
    double_value: float | None = None
    integer_value: int | None = None
    boolean_value: bool | None = None


class _Reading(_Strict):
    value: _Value
    timestamp: _Time
    quality: str | None = None


class _Entry(_Strict):
    property_alias: str
    property_values: list[_Reading]
    entry_id: str = ""


class _Batch(_Strict):
    entries: list[_Entry]


_BATCH, _ENTRY = msgspec.json.Decoder(_Batch), msgspec.json.Decoder(_Entry)


def _read_sitewise_numbers(payload: bytes, options: Options) -> Fields | None:
    opening = payload[:400]
    if b'"propertyValues"' not in opening or options.labels:
        return None
    try:
        entries = _BATCH.decode(payload).entries if b'"entries"' in opening else [_ENTRY.decode(payload)]
    except ValueError:
        return None
    names = [entry.property_alias for entry in entries for _ in entry.property_values]
    readings = [reading for entry in entries for reading in entry.property_values]
    values = list(map(attrgetter("value.double_value"), readings))
    if None in values:
        values = [_number(reading.value) for reading in readings]
    times = [time.time_in_seconds + time.offset_in_nanos * 1e-9 for time in map(attrgetter("timestamp"), readings)]
    values = apply_qualities(values, list(map(attrgetter("quality"), readings)), options.quality)
    return Fields("sitewise", names, values, times)


def _number(value: _Value) -> float | None:
    if value.double_value is not None:
        return value.double_value
    return value.boolean_value if value.integer_value is None else value.integer_value
