"""Choose the reader for a payload."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import msgspec

from daemon.formats.outcome import Reason, Refused, quoted
from daemon.formats.payloads import catalogue, siemens
from daemon.formats.payloads.catalogue import Format
from daemon.formats.payloads.influx import is_influx, read_influx
from daemon.formats.payloads.nested import read_nested
from daemon.formats.payloads.senml import is_senml, read_senml
from daemon.formats.payloads.sitewise import read_numeric_batch
from daemon.formats.sparkplug.topics import address_of
from forefault.values.fields import Fields, Options

if TYPE_CHECKING:
    from daemon.formats.placing import Learned
    from daemon.formats.routes import Route

_PADDING = b" \t\r\n\0"
_STRICT = msgspec.json.Decoder()
_LENIENT = msgspec.json.Decoder(float_hook=float)
_TEXT_OR_NOT_A_NUMBER = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|[-+]?\b(?:nan|inf(?:inity)?)\b', re.IGNORECASE | re.DOTALL)


def read_payload(route: Route, payload: bytes, arrival: int, names: siemens.Names, learned: Learned) -> Fields:
    fields = _read(route.topic, payload, arrival, route.source.format, route.source.options, names)
    if fields.format == "sparkplug-json" and (address := address_of(route.topic)):
        fields.labels, fields.label_of = [address.labels(address.device)], None
    return fields


def _read(
    topic: str, payload: bytes, arrival: int, wanted: str | Format, options: Options, names: siemens.Names
) -> Fields:
    payload = payload.removeprefix(b"\xef\xbb\xbf").strip(_PADDING)
    if not payload:
        raise Refused(Reason.NO_VALUE, "an empty message")
    if wanted in ("bare", "influx") or (wanted == "auto" and not payload.startswith((b"{", b"["))):
        return _read_text(payload, wanted, options)
    if wanted in ("auto", "sitewise") and (batch := read_numeric_batch(payload, options)):
        return batch
    document = parse_json(payload)
    if isinstance(wanted, Format):
        fields = wanted.read(document, options)
        if not fields.names:
            fields.note(Reason.UNREADABLE, "nothing is where the source's format.items says")
        return fields
    if wanted in ("auto", "siemens") and siemens.is_metadata(document):
        siemens.learn_names(document, names, options.limits)
        return Fields("siemens")
    fields = _read_json(topic, document, arrival, wanted, options)
    if fields.format == "siemens":
        siemens.put_names(fields, topic, names)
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
    try:
        value: Any = float(text.replace("_", " "))
    except ValueError:
        value = None if text == "null" else text.strip('"')
    return Fields("bare", [""], [value], [None])


def _read_json(topic: str, document: Any, arrival: int, wanted: str, options: Options) -> Fields:
    if wanted == "json" or (wanted == "auto" and _is_flat(document)):
        return read_nested(document, options)
    if wanted == "senml" or (wanted == "auto" and is_senml(document)):
        return read_senml(document, options, arrival)
    if wanted in ("auto", "thingsboard") and topic.endswith("v1/gateway/telemetry"):
        return catalogue.THINGSBOARD_GATEWAY.read(document, options)
    if known := catalogue.recognise(document, wanted):
        return known.read(document, options)
    if wanted in ("auto", "list", "thingsboard"):  # A ThingsBoard device may send plain objects, too.
        return read_nested(document, options)
    raise Refused(Reason.UNREADABLE, f"not laid out as {wanted} messages are. Try format: auto")


def _is_flat(document: Any) -> bool:
    return (
        type(document) is dict
        and "MessageType" not in document
        and "_msgid" not in document
        and {dict, list}.isdisjoint(map(type, document.values()))
    )
