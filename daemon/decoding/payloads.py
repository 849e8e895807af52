"""From a payload's bytes to its values. The readers know nothing of assets."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from daemon.decoding import siemens
from daemon.decoding.influx import is_influx, read_influx
from daemon.decoding.placing import StreamMemory
from daemon.decoding.routes import Route
from daemon.decoding.siemens import SiemensNames
from daemon.decoding.sitewise import read_numeric_batch
from daemon.decoding.sparkplug.topics import address_of
from forefault.values.fields import Fields, Options, Reason, Refused, quoted
from forefault.values.gateways import THINGSBOARD_GATEWAY, read_document
from forefault.values.times import year_of

__all__ = ["SiemensNames", "read_payload"]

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
    if wanted in ("auto", "sitewise") and (batch := read_numeric_batch(payload, options)):
        return batch
    document = parse_json(payload)
    if wanted in ("auto", "siemens") and siemens.is_metadata(document):
        siemens.learn_names(document, names, options.limits)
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
        siemens.put_names(fields, topic, names)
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
