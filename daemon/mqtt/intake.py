"""How long to gather messages before each commit.

A commit and a feed cost about the same for one message as for thousands, and nobody needs a five-minute decision within
a tenth of a second. So there is one of each in a round. The exception is a broker that lets only a few messages go
unacknowledged: it needs a commit for each such window, or it would fall behind.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from daemon.mqtt.link import BrokerLink
from daemon.mqtt.topics import Message

log = logging.getLogger(__name__)

LARGEST_BATCH = 16 << 20  # Bytes. Several decisions an asset in a backlog, even of 100 sensors.
ONE_READ = 1 << 20
TORRENT = 1 << 17  # In one read. A pause would let the socket's buffer fill.
MOST_MESSAGES = 30_000  # Waiting to be fed.
BUSY = 900
MOST_HELD = 8 << 20  # Bytes, while the disk is full.
SMALLEST_WINDOW = 10  # Brokers let at least this many messages go unacknowledged.

# Seconds.
ROUND = 0.75
BUSY_ROUND = 0.3  # With `BUSY` messages waiting, so that gathering and scoring together stay under a second.
BETWEEN_READS = 0.05  # Also how exact a time of arrival is. Reads that bring many are three times as far apart.


def spaced(messages: list[Message]) -> list[Message]:
    """Give messages that were read together on one topic their own milliseconds, ending with the true one.

    A value without a time takes that of its arrival. With equal times, all but the oldest would pass for repeats.
    """
    later: dict[str, int] = {}
    for place in range(len(messages) - 1, -1, -1):
        topic, payload, arrival, retained = messages[place]
        if topic in later and arrival >= later[topic]:
            arrival = later[topic] - 1
            messages[place] = (topic, payload, arrival, retained)
        later[topic] = arrival
    return messages


class Intake:
    def __init__(self, link: BrokerLink) -> None:
        self._link = link
        self.behind = False  # More is waiting than one batch may hold.
        self._round_ends = 0.0
        self._waiting = self._waiting_bytes = self._held_bytes = self._lost = 0
        self._connection = self._most = self._refills = 0  # `_most` is the most that was ever unacknowledged.
        self._window_was_full = self._advised = False

    @property
    def round_is_over(self) -> bool:
        return self.behind or not self._left

    @property
    def window_is_full(self) -> bool:
        """The broker may be holding more back."""
        client = self._link.client
        return client is not None and client.unacknowledged == self._most >= SMALLEST_WINDOW

    @property
    def _left(self) -> float:
        left = self._round_ends - time.monotonic_ns() / 1e9
        return left if 0 < left <= ROUND else 0.0

    def fed(self) -> None:
        self._round_ends, self._waiting, self._waiting_bytes = time.monotonic_ns() / 1e9 + ROUND, 0, 0

    def gather(self, send: Callable[[], bool], *, idle: bool) -> list[Message]:
        """Read until the round is over, or the broker's window is full. After a pause, it is a short one.

        `send` is called between reads, and returns whether it waits for the broker's answers. With `idle`, there is
        nothing else to do, so it waits a while for a first message.
        """
        link = self._link
        messages: list[Message] = []
        self.behind, self._held_bytes = False, 0
        if self._connection != link.connections:
            self._connection, self._most, self._refills = link.connections, 0, 0
        if self._window_was_full:
            self._await_refill(messages)
        elif idle and self.round_is_over and not self._waiting and link.wait(ROUND):
            self._round_ends = time.monotonic_ns() / 1e9 + 2 * BETWEEN_READS  # Gateways send in bursts.
        while link.client and link.client.socket():
            before, size = len(messages), self._read_into(messages)
            unacknowledged = link.client.unacknowledged
            if unacknowledged > self._most:
                self._most, self._refills = unacknowledged, 0
            if size >= ONE_READ and not self.behind:
                continue
            if self._left < (ROUND - BUSY_ROUND if self._waiting >= BUSY else BETWEEN_READS):
                self._round_ends = 0
            if self.round_is_over or (self._refills and unacknowledged == self._most):
                break
            hurry, read_at = send() or size >= TORRENT, time.monotonic()
            pause = min(BETWEEN_READS * (3 if len(messages) - before > 20 else 1), self._left)
            if link.wait(self._left) and not hurry and (early := read_at + pause - time.monotonic()) > 0:
                time.sleep(early)
        self._window_was_full = self.window_is_full
        return messages

    def sound(self, messages: list[Message]) -> int:
        """Ping, and read on until the answer if that comes within a round. Returns the ping's number."""
        client = self._link.client
        number = client.ping() if client else 0
        self._read_until(lambda: client is None or client.pongs >= number, ROUND, messages)
        return number

    def _read_until(self, done: Callable[[], bool], seconds: float, messages: list[Message]) -> None:
        link, deadline = self._link, time.monotonic() + seconds
        while link.client and link.client.socket() and not (done() or self.behind):
            if (left := deadline - time.monotonic()) <= 0 or not link.wait(left):
                return
            self._read_into(messages)

    def _await_refill(self, messages: list[Message]) -> None:
        """Read what the broker held back. It comes before the answer to a ping or, from RabbitMQ, just after."""
        self.sound(messages)
        self._read_until(lambda: self.window_is_full, BETWEEN_READS, messages)
        self._refills += self.window_is_full
        if self._refills > 1000 and self._most < 100 and not self._advised:
            self._advised = True
            log.warning(
                "The broker sends only %d messages before it waits for their acknowledgement, which costs a disk sync "
                "each time. Raise its limit (mosquitto: max_inflight_messages; RabbitMQ: mqtt.prefetch) to 1000.",
                self._most,
            )

    def hold(self, *, bounded: bool) -> list[Message]:
        """One read. While nothing can be stored it is `bounded`: then the broker has to send the rest again."""
        messages: list[Message] = []
        if self._held_bytes < MOST_HELD or not bounded:
            self._held_bytes += self._read_into(messages)
        elif self._link.client and (lost := self._link.client.pass_over(ONE_READ)):
            self._lost += lost
            log.error("Messages at QoS 0 are being lost while nothing can be stored: %d so far.", self._lost)
        return messages

    def _read_into(self, messages: list[Message]) -> int:
        """Returns the bytes read, if they brought any message."""
        client = self._link.client
        if client is None:
            return 0
        before, read = client.bytes_read, client.receive(ONE_READ)
        messages += read
        size = max(client.bytes_read - before, len(read[0][1])) if read else 0
        self._waiting, self._waiting_bytes = self._waiting + len(read), self._waiting_bytes + size
        self.behind = self._waiting_bytes >= LARGEST_BATCH or self._waiting >= MOST_MESSAGES
        return size
