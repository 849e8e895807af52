"""Publish messages in order at QoS 1, paced by their times."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from paho.mqtt.client import Client
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from daemon.mqtt.connecting import BrokerError, connect
from daemon.replay.messages import Message
from forefault.settings import Settings
from forefault.times import SECOND

_PATIENCE = 60  # Seconds that the broker may take over one acknowledgement.
_NO_SUBSCRIBERS = 16  # An MQTT 5 reason code.


class ReplayPublisher:
    """One connection, driven by its caller's thread. Raises BrokerError when it breaks or a message is refused."""

    def __init__(self, client: Client, address: str) -> None:
        self.taken = 0  # Messages that the broker has acknowledged.
        self.unheard = 0  # Those among them that it had no subscriber for. Only MQTT 5 tells.
        self.reached: int | None = None  # The time of the last one taken.
        self._client, self._address = client, address
        self._flying: dict[int, Message] = {}
        self._refusal: str | None = None
        client.on_publish = self._on_acknowledgement

    def send(self, message: Message) -> None:
        self._drain(self._client.max_inflight_messages - 1)
        self._flying[self._client.publish(message.topic, message.payload, qos=1).mid] = message

    def paced(self, messages: Iterable[Message], speed: float) -> Iterator[Message]:
        """Send each message when its time comes at `speed` times real time, and then yield it."""
        origin = None
        for message in messages:
            origin = origin or (time.monotonic(), message.time)
            self.idle(origin[0] + (message.time - origin[1]) / SECOND / speed - time.monotonic())
            self.send(message)
            yield message
        self.flush()

    def idle(self, seconds: float) -> None:
        """Let time pass, and keep the connection alive."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._turn(min(left, 0.5))

    def flush(self) -> None:
        self._drain(0)

    def _drain(self, most: int) -> None:
        deadline = time.monotonic() + _PATIENCE
        while len(self._flying) > most:
            if time.monotonic() > deadline:
                raise BrokerError(f"The broker at {self._address} has stopped acknowledging messages.")
            self._turn(0.5)

    def _turn(self, timeout: float) -> None:
        broken = self._client.loop(timeout)
        if self._refusal:
            raise BrokerError(self._refusal)
        if broken:
            raise BrokerError(f"The connection to the broker at {self._address} broke.")

    def _on_acknowledgement(self, _: Client, __: object, number: int, reason: ReasonCode, ___: Properties) -> None:
        message = self._flying.pop(number)
        if reason.is_failure:
            self._refusal = f"The broker refused a message on {message.topic}: {reason}. Check this user's rights."
            return
        self.taken += 1
        self.unheard += reason.value == _NO_SUBSCRIBERS
        self.reached = message.time


@contextmanager
def publishing(settings: Settings) -> Iterator[ReplayPublisher]:
    client = connect(settings)
    try:
        yield ReplayPublisher(client, settings.mqtt.address)
    finally:
        client.disconnect()
