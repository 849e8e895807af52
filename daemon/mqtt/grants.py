"""What a broker's CONNACK grants, and where that is less than the daemon needs."""

from __future__ import annotations

from dataclasses import dataclass

from paho.mqtt.properties import Properties

from forefault.settings.service import MqttSettings
from forefault.times import SECOND, format_duration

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
