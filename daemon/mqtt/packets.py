"""MQTT's packets, as far as the daemon reads them itself: the stream of messages, and the broker's CONNACK."""

from __future__ import annotations

from dataclasses import dataclass

from paho.mqtt.client import PUBLISH
from paho.mqtt.properties import Properties

from daemon.mqtt.topics import Message
from forefault.settings.service import MqttSettings
from forefault.times import SECOND, format_duration

_LONGEST_HEAD = 1 << 17  # Room for a topic and properties.


class Splitter:
    """Cuts a stream of bytes into messages and other packets, wherever the pieces happen to end.

    paho spends three system calls and several objects on each message, which is more than all the daemon's other work.
    """

    def __init__(self, *, has_properties: bool, largest_payload: int) -> None:
        self.has_properties = has_properties
        self.largest_payload = largest_payload
        self.messages: list[Message] = []
        self.ids: list[bytes] = []  # Of the messages that want an acknowledgement.
        self.others: list[bytes] = []
        self._pieces: list[bytes] = []
        self._missing = 0  # Bytes before the packet that has begun is whole.
        self._skipping = 0  # What is left of a packet too large to keep.

    def feed(self, piece: bytes, arrival: int) -> None:
        """Raises IndexError for a packet that is shorter than its own fields."""
        if self._skipping:
            piece, self._skipping = piece[self._skipping :], max(self._skipping - len(piece), 0)
        self._pieces.append(piece)
        self._missing -= len(piece)
        if self._missing <= 0:
            data = b"".join(self._pieces)
            self._pieces = [data[self._cut(data, arrival) :]]

    def _cut(self, data: bytes, arrival: int) -> int:
        """Return where the first unfinished packet starts. This loop runs for every reading, so it is one piece."""
        keep, keep_id, has_properties = self.messages.append, self.ids.append, self.has_properties
        start, size, largest = 0, len(data), self.largest_payload + _LONGEST_HEAD
        self._missing = 0
        while start + 1 < size:
            head, length, at = data[start], data[start + 1], start + 2
            if length > 127:
                if at < size and data[at] < 128:
                    length, at = length - 128 + (data[at] << 7), at + 1
                elif min(data[at : at + 3], default=128) > 127:
                    if size - at >= 3:
                        raise IndexError("a length of over four bytes")
                    break
                else:
                    length, at = _number(data, start + 1)
            end = at + (length if length <= largest else largest)
            if end > size:
                self._missing = end - size
                break
            if head & 0xF0 == PUBLISH:
                body = at + 2 + (data[at] << 8 | data[at + 1])
                topic = data[at + 2 : body].decode("utf-8", "replace")
                if head & 6:
                    keep_id(data[body : body + 2])
                    body += 2
                if has_properties:
                    body = sum(_number(data, body)) if data[body] else body + 1
                # One byte over the limit is all that the decoder needs in order to refuse it.
                payload = data[body:end] if length <= largest else bytes(self.largest_payload + 1)
                keep((topic, payload, arrival, head & 1 == 1))
            else:
                self.others.append(data[start:end])
            start = at + length
        self._skipping += max(start - size, 0)
        return start


def _number(data: bytes, at: int) -> tuple[int, int]:
    """MQTT's variable byte integer, and where it ends."""
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


# What a broker's CONNACK grants, and where that is less than the daemon needs.

_LARGEST_PACKET = 268_435_460
_ROOMY_PACKET = 1 << 16  # Bytes. The state of an asset with many open alerts fits in this.


@dataclass(frozen=True)
class Grants:
    """The defaults are MQTT 5's, for what a broker leaves unsaid. Under 3.1.1 it can say nothing."""

    packet_bytes: int = _LARGEST_PACKET
    session_expiry: int | None = None  # None where it is as asked.
    keepalive: int | None = None
    retain: bool = True
    qos: int = 1
    in_flight: int = 65_535
    splits_dots: bool = False

    @classmethod
    def of(cls, connack: Properties | None) -> Grants:
        said = vars(connack) if connack else {}
        expiry, keepalive = said.get("SessionExpiryInterval"), said.get("ServerKeepAlive")
        return cls(
            said.get("MaximumPacketSize", cls.packet_bytes),
            expiry and expiry * SECOND,
            keepalive and keepalive * SECOND,
            bool(said.get("RetainAvailable", 1)),
            min(said.get("MaximumQoS", 1), 1),
            said.get("ReceiveMaximum", cls.in_flight),
            # No broker gives its name, but RabbitMQ lacks both QoS 2 and shared subscriptions.
            (said.get("MaximumQoS"), said.get("SharedSubscriptionAvailable")) == (1, 0),
        )

    def shortfalls(self, mqtt: MqttSettings) -> list[str]:
        found = []
        if self.session_expiry is not None and self.session_expiry < mqtt.session_expiry // SECOND * SECOND:
            found.append(
                f"The broker keeps the daemon's session for {format_duration(self.session_expiry)}, not for "
                f"{format_duration(mqtt.session_expiry)}, so a longer stop loses all its readings. Raise the broker's "
                "limit (RabbitMQ: mqtt.max_session_expiry_interval_seconds), or lower mqtt.session_expiry."
            )
        if self.packet_bytes < _ROOMY_PACKET:
            found.append(
                f"The broker takes packets of up to {self.packet_bytes} bytes, so long alerts and states are sent "
                f"with less detail. Raise its limit to {_ROOMY_PACKET} or more."
            )
        if not self.retain:
            found.append("The broker retains nothing, so a new subscriber sees a state only when it next changes.")
        if not self.qos:
            found.append("The broker allows only QoS 0, so readings and alerts can be lost. Allow QoS 1.")
        if self.splits_dots:
            found.append(
                "The broker answers as RabbitMQ does, which turns dots in topics into slashes: sensors/pump.1 and "
                "sensors/pump.2 both arrive as the asset pump. Use no dots in topics. Sparkplug needs its "
                "mqtt.sparkplug = true."
            )
        return found
