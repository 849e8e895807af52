"""Turn MQTT messages into readings: topic -> route, payload -> fields, fields -> assets and sensors."""

from daemon.decoding.decoder import Decoder
from daemon.decoding.outcome import Decoded, Reason, Rejection
from daemon.mqtt.topics import Message

__all__ = ["Decoded", "Decoder", "Message", "Reason", "Rejection"]
