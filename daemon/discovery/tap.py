"""A passing subscription. It leaves no session on the broker, and takes nothing from a running daemon."""

from __future__ import annotations

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from paho.mqtt.client import MQTTv5
from paho.mqtt.enums import MQTTErrorCode

from daemon.decoding import Message
from daemon.mqtt.connecting import ANSWER_SECONDS, BrokerError, connect
from forefault.settings import Settings
from forefault.times import SECOND, now


class Tap:
    def __init__(self, settings: Settings) -> None:
        self.address = settings.mqtt.address
        self.interrupted = False
        self._waiting: deque[Message] = deque()
        self._answers: dict[int, Any] = {}
        self._client = client = connect(settings)
        client.on_message = lambda _c, _u, new: self._waiting.append(
            (new.topic, bytes(new.payload), now(), bool(new.retain))
        )
        client.on_subscribe = lambda _c, _u, number, reasons, _p: self._answers.update({number: reasons[0]})
        client.on_publish = lambda _c, _u, number, reason, _p: self._answers.update({number: reason})

    @property
    def protocol(self) -> str:
        return "MQTT 5" if self._client.protocol == MQTTv5 else "MQTT 3.1.1"

    def close(self) -> None:
        self._client.disconnect()

    def subscribe(self, filters: Sequence[str]) -> dict[str, str]:
        """Return the broker's reason for each filter that it refused."""
        numbers = {topic: self._client.subscribe(topic)[1] or 0 for topic in filters}
        answers = {topic: self._answer(number) for topic, number in numbers.items()}
        return {topic: str(answer) for topic, answer in answers.items() if answer.is_failure}

    def try_publishing(self, topic: str) -> str | None:
        """Send one empty message. Return the broker's reason if it was refused, which only MQTT 5 can tell."""
        answer = self._answer(self._client.publish(topic, b"", qos=1).mid)
        return str(answer) if answer.is_failure else None

    def messages(self, duration: int | None, done: Callable[[], bool] = lambda: False) -> Iterator[Message]:
        """What arrives until the time is up, `done` holds, or the user interrupts."""
        deadline = None if duration is None else time.monotonic() + duration / SECOND
        with self._stopping_on_signals():
            while True:
                while self._waiting:
                    yield self._waiting.popleft()
                if self.interrupted or done() or (deadline is not None and time.monotonic() > deadline):
                    return
                self._turn()

    def _answer(self, number: int) -> Any:
        deadline = time.monotonic() + ANSWER_SECONDS
        while number not in self._answers:
            if time.monotonic() > deadline:
                raise BrokerError(f"The broker at {self.address} has stopped answering.")
            self._turn()
        return self._answers.pop(number)

    def _turn(self) -> None:
        if self._client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise BrokerError(f"The broker at {self.address} closed the connection. Its log will say why.")

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def stop(*_: object) -> None:
            self.interrupted = True

        stoppers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, stop) for number in stoppers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
