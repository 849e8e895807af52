"""An ordinary MQTT subscriber. All that the demo shows of the daemon comes through it."""

from __future__ import annotations

import queue
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
from paho.mqtt.client import MQTTMessage

from daemon.mqtt.connecting import connect
from daemon.mqtt.topics import Topics
from forefault.pipeline.messages import Alert, Status
from forefault.settings import Settings
from forefault.times import parse_time


@dataclass(frozen=True)
class Heard:
    topic: str
    payload: bytes
    alert: Alert


class Audience:
    def __init__(self, topics: Topics) -> None:
        self.inbox: queue.SimpleQueue[MQTTMessage] = queue.SimpleQueue()
        self.online = False
        self.states: dict[str, Status] = {}
        self.scores: dict[str, dict[int, float]] = defaultdict(dict)  # By asset, then by time.
        self.alerts: list[Alert] = []
        self._topics = topics

    def news(self) -> Iterator[Heard]:
        """Take in what has arrived, and yield the alerts among it."""
        while not self.inbox.empty():
            message = self.inbox.get()
            if message.topic == self._topics.status:
                self.online = message.payload == b"online"
            elif message.topic.endswith("/state"):
                self._note(msgspec.json.decode(message.payload, type=Status))
            elif message.topic.endswith("/alert"):
                self.alerts.append(msgspec.json.decode(message.payload, type=Alert))
                yield Heard(message.topic, bytes(message.payload), self.alerts[-1])

    def reached(self, asset: str) -> int:
        """The time of the newest reading that the daemon has spoken of."""
        state = self.states.get(asset)
        return parse_time(state.time) if state and state.time else 0

    def _note(self, state: Status) -> None:
        self.states[state.asset] = state
        if state.score is not None:
            self.scores[state.asset][self.reached(state.asset)] = state.score


@contextmanager
def listening(settings: Settings) -> Iterator[Audience]:
    audience = Audience(Topics.of(settings))
    client = connect(settings)
    client.on_message = lambda _client, _data, message: audience.inbox.put(message)
    client.subscribe(f"{settings.mqtt.prefix}/#", qos=1)
    client.loop_start()
    try:
        yield audience
    finally:
        client.disconnect()
        client.loop_stop()
