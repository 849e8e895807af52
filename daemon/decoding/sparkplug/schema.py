"""The part of Sparkplug B's protobuf schema that is read here. Other fields are skipped as unknown."""

from __future__ import annotations

import zlib
from functools import cache
from typing import Any

from forefault.values.fields import Reason, Refused

# For each message, its fields: number, name and type. A type in brackets repeats; a name in `_value` is one of a kind.
# Integers are all read as uint64, since some encoders extend an Int32's sign to ten bytes.
_MESSAGES = {
    "Payload": "1 timestamp uint64, 2 metrics [Metric], 3 seq uint64, 4 uuid string, 5 body bytes",
    "Metric": "1 name string, 2 alias uint64, 3 timestamp uint64, 4 datatype uint32, 5 is_historical bool,"
    " 7 is_null bool, 9 properties PropertySet, 10 int_value uint64, 11 long_value uint64, 12 float_value float,"
    " 13 double_value double, 14 boolean_value bool, 15 string_value string, 16 bytes_value bytes,"
    " 17 dataset_value bytes, 18 template_value Template",
    "Template": "2 metrics [Metric], 5 is_definition bool",
    "PropertySet": "1 keys [string], 2 values [PropertyValue]",
    "PropertyValue": "3 int_value uint64, 4 long_value uint64, 8 string_value string",
}
_COMPRESSED = "SPBV1.0_COMPRESSED"
_BOOLEAN = 11


@cache
def payload_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        if "_value" in fields:
            message.oneof_decl.add(name="value")
        for number, name, written in map(str.split, fields.split(",")):
            kind = written.strip("[]")
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_OPTIONAL if kind == written else field.LABEL_REPEATED
            field.type = getattr(field, f"TYPE_{kind.upper()}", field.TYPE_MESSAGE)
            if kind in _MESSAGES:
                field.type_name = f".{kind}"
            if name.endswith("_value"):
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


def parse(encoded: bytes, largest: int) -> Any:
    from google.protobuf.message import DecodeError

    try:
        payload = payload_class().FromString(encoded)
        if payload.uuid != _COMPRESSED:
            return payload
        inner = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(payload.body, largest + 1)  # DEFLATE or GZIP.
        if len(inner) > largest:
            raise Refused(Reason.TOO_LARGE, f"unpacks to more than limits.payload_bytes, {largest}")
        return payload_class().FromString(inner)
    except (DecodeError, zlib.error):
        raise Refused(Reason.UNREADABLE, "not a Sparkplug B payload") from None


def rebirth_request(now: int) -> bytes:
    payload = payload_class()(timestamp=now)
    payload.metrics.add(name="Node Control/Rebirth", timestamp=now, datatype=_BOOLEAN, boolean_value=True)
    return payload.SerializeToString()
