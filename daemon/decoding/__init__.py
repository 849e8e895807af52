"""Turn MQTT messages into readings: topic -> route, payload -> fields, fields -> assets and sensors."""

from daemon.decoding.decoder import Decoded, Decoder
from daemon.mqtt.topics import Message
from forefault.values.fields import Reason, Rejection

__all__ = ["Decoded", "Decoder", "Message", "Reason", "Rejection"]
